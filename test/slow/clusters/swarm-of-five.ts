import { eventually } from '../../support/conditions';
import { type Lab, hostsFrom } from '../../support/lab';
import {
  awaitsApproval,
  configsOn,
  formSwarm,
  isHealthy,
  isLeaderlessLongEnough,
  isOneSwarm,
  losesLeader,
  tillRuns,
  write,
} from '../../support/swarm';

const [n1, n2, n3, n4, n5, , , , , n10] = hostsFrom(1);

let operation;

/** Gets as far as a recovery that waits for approval. */
export function swarmOfFive(lab: Lab, step) {
  step(
    'of five managers picks the survivor whose log is ahead, and reads that of one that has rebooted',
    async () => {
      await lab.join(n10);
      await formSwarm(lab, 'mill', [n1, n2, n3, n4, n5], n10);
      await n1.cut();
      await eventually(() => write(n2, `missed-${Date.now()}`));
      await eventually(async () => expect((await configsOn(n2)).join()).toMatch(/missed/));
      await Promise.all([n3.cut(), n4.cut(), n5.cut()]);
      await Promise.all([losesLeader(n2), n1.reboot()]);
      await n1.heal();
      await Promise.all([isLeaderlessLongEnough(n1), isLeaderlessLongEnough(n2)]);
      await eventually(async () => expect((await lab.json('node', 'status', 'n1')).state).toBe('ready'));

      operation = (await lab.json('cluster', 'recover', 'mill', '--no-wait', '--lost', 'n3,n4,n5')).operation
        .id;
      await awaitsApproval(lab, operation);
      expect((await lab.operation(operation)).steps.map(({ label }) => label).join('\n')).toMatch(
        /Survivor: n2.*\nn2 has committed.*\nn1 has committed.*\nTo leave and join again: n1/,
      );
    },
  );
}

/** It needs the server to itself. */
export function interruptedRecovery(lab: Lab) {
  test('a swarm of five managers ends right though the server is killed at each step of its recovery', async () => {
    await lab.json('operation', 'approve', operation);
    for (const step of [
      'Archive the state',
      'Raise the generation',
      'Take n1 out',
      'Force a new',
      'Prove a write',
      'Rotate the join',
      'Record the recovery',
    ]) {
      await lab.killServerAt([operation], step);
    }
    // A node that checks in is settled by a workflow of its own, which may get the lock first.
    await lab.killServerAt([operation, 'settle/n1'], 'Join n1');
    await lab.killServerAt([operation, 'settle/n1'], 'See that n1 follows');
    await lab.killServerAt([operation, 'settle/n10'], 'See that n10 follows');
    expect(await eventually(() => lab.json('operation', 'show', operation, '--wait'))).toMatchObject({
      result: { state: 'recovered', generation: 2 },
    });
    expect((await configsOn(n1)).join()).toMatch(/missed/);
    await lab.keepHistory('force-recovery-interrupted', operation);

    await n5.powerOff();
    await Promise.all([n3.heal(), n4.heal(), n5.heal()]);
    await lab.json('node', 'remove', 'n5', '--destroyed');
    await isHealthy(lab, 'mill');
    await lab.json('cluster', 'demote', 'mill', 'n2');
    await isOneSwarm([n1, n3, n4], [n2, n10]);
    await tillRuns(n10);
  }, 900_000);
}
