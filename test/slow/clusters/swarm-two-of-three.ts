import { X509Certificate } from 'node:crypto';
import { eventually } from '../../support/conditions';
import { type Lab, hostsFrom, paste, sh } from '../../support/lab';
import {
  archivesOn,
  awaitsApproval,
  configsOn,
  formSwarm,
  isHealthy,
  isLeaderlessLongEnough,
  isOneSwarm,
  listed,
  losesLeader,
  nodesSeenBy,
  rootKeyOn,
  statusOn,
  swarmId,
  tillRuns,
  write,
} from '../../support/swarm';

const [n6, n7, n8, n9] = hostsFrom(6);

export function twoOfThreeLost(lab: Lab, step, planted: string[]) {
  let id;

  step('is not recovered while it has quorum, and refuses a step that would lose it', async () => {
    await Promise.all([n6, n7, n8, n9].map((host) => lab.join(host)));
    await formSwarm(lab, 'plant', [n7, n8, n9], n6, { controller: { certificateLifetime: '20s' } });
    await sh(n7, 'docker node update --label-add rack=c n9');
    id = await swarmId(n7);
    expect(await lab.cli(['cluster', 'recover', 'plant', '--yes'])).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/has quorum/),
    });
    await n9.cut();
    await eventually(async () =>
      expect(await nodesSeenBy(n7)).toContainEqual(expect.stringMatching(/^n9 .*Unreachable/)),
    );
    await eventually(async () =>
      expect(await listed(lab, 'plant')).toMatchObject({
        health: 'degraded',
        healthReason: expect.stringContaining('Quorum is at risk: with 1 of 3 managers away'),
      }),
    );
    for (const words of [
      ['cluster', 'demote', 'plant', 'n8'],
      ['cluster', 'leave', 'plant', 'n8'],
    ])
      expect(await lab.cli(words)).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/Without n8, 1 of 2 managers/),
      });
  });

  step('has a controller that renews its certificate while it is cut off', async () => {
    const served = async () =>
      new X509Certificate((await paste(n9, 'openssl s_client -connect 127.0.0.1:2376 </dev/null')).stdout);
    const before = await served();
    await eventually(async () =>
      expect(Date.parse((await served()).validTo)).toBeGreaterThan(Date.parse(before.validTo)),
    );
    expect(
      (await served()).verify(
        new X509Certificate(JSON.parse(await rootKeyOn(n9)).root.certificate).publicKey,
      ),
    ).toBe(true);
  });

  step('shows a plan, needs the lost named, and recovers on a signal', async () => {
    const token = await sh(n7, 'docker swarm join-token -q worker');
    planted.push(token);
    await n8.cut();
    await losesLeader(n7);
    await expect(write(n7, 'too-late')).rejects.toThrow(/leader/);
    await isLeaderlessLongEnough(n7);

    const [status, { plan }, unnamed, operation] = await Promise.all([
      lab.json('cluster', 'status', 'plant'),
      lab.json('cluster', 'recover', 'plant', '--dry-run'),
      lab.cli(['cluster', 'recover', 'plant', '--lost', 'n8', '--yes']),
      lab
        .json('cluster', 'recover', 'plant', '--no-wait', '--lost', 'n8,n9')
        .then((started) => started.operation.id),
    ]);
    expect(status).toMatchObject({ state: 'no-quorum', quorum: false, generation: 1 });
    expect(plan).toMatchObject({
      survivor: 'n7',
      evidence: [expect.stringMatching(/^n7 has committed entry [1-9]/)],
    });
    expect(plan.lost.sort()).toEqual(['n8', 'n9']);
    expect(unnamed).toMatchObject({ status: 1, stderr: expect.stringMatching(/No answer comes from n9/) });
    await awaitsApproval(lab, operation);
    await expect(write(n7, 'too-soon')).rejects.toThrow(/leader/);

    await lab.withTemporal((client) => client.workflow.getHandle(operation).signal('approve'));
    expect(await lab.ended(operation)).toMatchObject({ result: { state: 'recovered', generation: 2 } });
    await write(n7, 'after');
    expect([await swarmId(n7), ...(await configsOn(n7))]).toEqual([id, 'after', 'greeting']);
    expect(await sh(n7, 'docker swarm join-token -q worker')).not.toBe(token);
    expect(await nodesSeenBy(n7)).toEqual([
      'n6 Ready',
      expect.stringMatching(/^n7 Ready/),
      expect.stringMatching(/^n8 /),
      expect.stringMatching(/^n9 /),
    ]);
    await tillRuns(n6);
    await lab.keepHistory('force-recovery', operation);
  });

  step('is one cluster again when both return', async () => {
    expect(await archivesOn(n8)).toContain(`${id}-g1-no-contact`);

    await Promise.all([n8.heal(), n9.heal()]);
    await isHealthy(lab, 'plant');
    await isOneSwarm([n7, n8, n9], [n6]);
    expect(await sh(n7, 'docker node inspect -f {{.Spec.Labels.rack}} n9')).toBe('c');
    expect((await statusOn(n9)).cluster).toMatchObject({ generation: 2, quorum: true });
    await lab.keepHistory('settle-member', await lab.lastOf('settleMember'));
  });

  step('ends the same when the two had a quorum of their own, and their writes are lost', async () => {
    await n8.cut(n9);
    await eventually(() => write(n8, `doomed-${Date.now()}`));
    await losesLeader(n7);
    await isLeaderlessLongEnough(n7);
    const recovering = lab.json('cluster', 'recover', 'plant', '--lost', 'n8,n9', '--yes');
    await eventually(async () =>
      expect(await listed(lab, 'plant')).toMatchObject({ generation: 3, state: 'degraded' }),
    );
    expect(await lab.cli(['cluster', 'leave', 'plant', 'n8'])).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/--destroyed/),
    });
    const { plan } = await recovering;
    expect(plan.risks.join()).toMatch(/quorum of their own.*lost/);
    await write(n9, 'doomed-too');

    await Promise.all([n8.heal(), n9.heal()]);
    await isHealthy(lab, 'plant');
    await isOneSwarm([n7, n8, n9], [n6]);
    expect(await configsOn(n9)).toEqual(['after', 'greeting']);
    await tillRuns(n6);
  });
}
