import { ensureImages } from '../../adapters/engine/image-build';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { hostsFrom, Lab, sh } from '../support/lab';
import { configurationFile, isHealthy, isLeaderlessLongEnough, workerImage } from '../support/swarm';

const [n1, n2, n3, n4] = hostsFrom(1);

describeWithLab('a swarm of three managers', () => {
  const [lab, step] = [Lab.with(4), thread('a swarm')];

  // Containers go on running, so the host's worker still takes tasks and sends heartbeats.
  const signalEngine = (host, signal) => sh(host, `kill -${signal} $(cat /run/docker.pid)`);
  const engines = async () =>
    (await lab.http('GET', '/doctor')).body.find(({ check }) => check === 'engines');

  step('takes in a host through another manager, when the one that was trying is demoted', async () => {
    const file = configurationFile({ recoverAfter: '3s', backup: { every: 0 } });
    await lab.createCluster('shop', 'swarm', 'n1', file);
    await Promise.all(
      [n1, n2, n3].map((host) => lab.join(host, host.name, '--cluster', 'shop', '--role', 'manager')),
    );

    // The host lacks the worker's image, so its bootstrap task fails and is tried again.
    await sh(n4, (await sh(n1, 'docker swarm join-token worker')).split('\n').at(-1));
    const manager = await eventually(async () => {
      const [{ id }] = await lab.json('operation', 'list', '--running');
      const { raw } = await lab.withTemporal((client) => client.workflow.getHandle(id).describe());
      const [{ lastFailure, activityOptions }] = raw.pendingActivities;
      expect(lastFailure.message).toContain(`cannot run ${await workerImage(lab)}`);
      return activityOptions.taskQueue.name.replace('node/', '');
    });
    await lab.json('cluster', 'demote', 'shop', manager);
    await sh(n4, `docker load -i ${(await ensureImages()).node.archive}`);

    await eventually(async () =>
      expect(await lab.json('node', 'wait', 'n4')).toMatchObject({ state: 'ready' }),
    );
    await lab.json('cluster', 'promote', 'shop', manager);
    await isHealthy(lab, 'shop');
  });

  step("gives its status while an agent's engine hangs, and the doctor names that node", async () => {
    await signalEngine(n4, 'STOP');
    const { quorum, members } = await lab.json('cluster', 'status', 'shop');
    expect([quorum, members.filter(({ online }) => !online).map(({ name }) => name)]).toEqual([true, ['n4']]);
    await eventually(async () =>
      expect(await engines()).toMatchObject({ state: 'failed', message: expect.stringContaining('on n4.') }),
    );

    await signalEngine(n4, 'CONT');
    await eventually(async () => expect(await engines()).toMatchObject({ state: 'ok' }));
    await isHealthy(lab, 'shop');
  });

  step('is recovered when the engine of one manager hangs and another is cut off', async () => {
    await Promise.all([signalEngine(n2, 'STOP'), n3.cut()]);
    await isLeaderlessLongEnough(n1);
    const { operation } = await lab.json('cluster', 'recover', 'shop', '--dry-run', '--no-wait');
    const { result, steps } = await lab.ended(operation.id);
    expect([result.plan.survivor, result.plan.lost.sort()]).toEqual(['n1', ['n2', 'n3']]);
    expect(steps[0].note).toContain('n2 does not answer, because its engine hangs');

    expect(await lab.json('cluster', 'recover', 'shop', '--lost', 'n2,n3', '--yes')).toMatchObject({
      state: 'recovered',
    });
    expect(await lab.json('cluster', 'status', 'shop')).toMatchObject({ quorum: true, generation: 2 });
  });
});
