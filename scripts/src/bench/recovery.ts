/** From the approval of a recovery to the first write, beside the bare docker commands on the same hosts. */

import { randomUUID } from 'node:crypto';
import { say } from '../../../adapters/system/progress';
import { pollFor } from '../../../adapters/system/waiting';
import type { ClusterStatus } from '../../../model/clusters/views';
import { STATUS_PORT, type HostReport } from '../../../model/sites/engine';
import { MINUTE, SECOND } from '../../../model/values/quantities';
import type { Accepted, OperationDetail } from '../../../model/views';
import type { Api } from '../api';
import { up } from '../lab';
import { Host, hub } from '../lab/host';
import { apiOf, beachhead, joinHost } from '../lab/operating';
import { median, secondsFor, type Figure } from './figures';

const ROUNDS = 3;
const [survivor, ...lost] = ['n1', 'n2', 'n3'].map((name) => new Host(name)) as [Host, Host, Host];

export async function measureRecovery(): Promise<Figure[]> {
  const api = apiOf(await up(3));
  await formSwarm();
  const ours: number[] = [];
  const bare: number[] = [];
  for (let round = 1; round <= ROUNDS; round++) {
    say(`Round ${round} of ${ROUNDS}`);
    ours.push(await withoutQuorum(() => recoverByWorkflow(api)));
    bare.push(await withoutQuorum(recoverByHand));
    say(`  ${ours.at(-1)?.toFixed(1) ?? ''} s, and by hand ${bare.at(-1)?.toFixed(1) ?? ''} s`);
  }
  return [
    { what: 'Seconds from approval to first write', value: median(ours) },
    { what: '  by the bare docker commands', value: median(bare) },
    { what: '  the one to the other', value: median(ours) / median(bare), target: ['below', 1.5] },
  ];
}

async function formSwarm(): Promise<void> {
  await beachhead('cluster', 'create', 'shop', '--driver', 'swarm', '--init-node', 'n1');
  for (const host of [survivor, ...lost]) await joinHost(host, '--cluster', 'shop', '--role', 'manager');
}

/**
 * Both methods first wait for the default `recoverAfter`. Any sooner, the workflow could find a leader that has not yet
 * stepped down, and the bare commands could hang.
 */
async function withoutQuorum(recover: () => Promise<number>): Promise<number> {
  await Promise.all(lost.map((host) => host.cut()));
  await survivor.waitFor('to miss its leader', async () => {
    const { cluster } = JSON.parse(
      await survivor.run(['curl', '-s', `http://127.0.0.1:${STATUS_PORT}/status`]),
    ) as HostReport;
    return (cluster?.leaderlessFor ?? 0) > MINUTE || undefined;
  });
  const seconds = await recover();
  // Make the lost managers leave first. Otherwise Swarm takes a minute or two to bring them back.
  await Promise.all(
    lost.map((host) => host.run(['docker', 'swarm', 'leave', '--force']).then(() => host.heal())),
  );
  const whole = async (): Promise<true | undefined> => {
    const { state, spareManagers } = await beachhead<ClusterStatus>('cluster', 'status', 'shop');
    return (state === 'healthy' && spareManagers === 1) || undefined;
  };
  await pollFor(whole, SECOND, AbortSignal.timeout(5 * MINUTE));
  return seconds;
}

async function recoverByWorkflow(api: Api): Promise<number> {
  const { id } = (await beachhead<Accepted>('cluster', 'recover', 'shop', '--lost', 'n2,n3', '--no-wait'))
    .operation;
  await hub.waitFor('to wait for approval', async () =>
    (await beachhead<OperationDetail>('operation', 'show', id)).steps.find(
      ({ label }) => label === 'Wait for approval',
    ),
  );
  // Do not write before the cluster is forced: that holds the engine's lock for 20 seconds, a delay that the bare
  // commands never meet.
  const forced = async (): Promise<true | undefined> =>
    (await api.operation(id)).steps.some(({ label }) => label === 'Prove a write') || undefined;
  const seconds = await secondsFor(async () => {
    await api.call('POST', `/operations/${id}/approve`);
    await pollFor(forced, 100, AbortSignal.timeout(2 * MINUTE));
    await firstWrite();
  });
  await beachhead('operation', 'show', id, '--wait');
  return seconds;
}

function recoverByHand(): Promise<number> {
  const force = ['docker', 'swarm', 'init', '--force-new-cluster', '--advertise-addr', survivor.address];
  return secondsFor(() => survivor.run(force).then(firstWrite));
}

function firstWrite(): Promise<string> {
  const write = (): Promise<string | undefined> =>
    survivor
      .run(['timeout', '1', 'docker', 'config', 'create', randomUUID(), '-'], 'x')
      .catch(() => undefined);
  return pollFor(write, 200, AbortSignal.timeout(2 * MINUTE));
}
