import { CancellationScope, sleep } from '@temporalio/workflow';
import { CERTIFICATE_OPERATIONS } from '../../model/certificates/operations';
import {
  describeStragglers,
  pathOf,
  type CaName,
  type Outcome,
  type Stragglers,
} from '../../model/certificates/requests';
import { millisecondsOf, SECOND } from '../../model/values/quantities';
import { formatTime } from '../../model/values/text';
import { runChild } from '../lib/children';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { READING_ALL, serverSteps } from '../lib/server-calls';

/** Longer than a server caches the CAs and certificates that it has read from the store. */
const SERVERS_NOTICE_WITHIN = 5 * SECOND;
const TRIES_WHILE_BUSY = 4;
/** About how often to check for offline sites, however long the wait is. This keeps the history short. */
const CHECKS_WHILE_WAITING = 100;

/**
 * Replaces a root CA. Progress is kept in the store, so a rotation that is started again continues where it stopped.
 */
export const rotateCa = operation(CERTIFICATE_OPERATIONS.rotateCa, async ({ ca, within }, run) => {
  return holding(run, { kind: 'ca', name: ca }, 'wait', async () => {
    const { fingerprint, signing } = await run.onServer('Make a new root', async (server, { endAs }) => {
      const root = await server.announceRoot({ ca });
      if (root.signing) endAs('skipped', 'an earlier rotation has made it');
      return root;
    });
    if (!signing) await introduce(run, ca);

    // A site that has renewed trusts only the new root, so the gateway must present a certificate from that root first.
    if (ca === 'fleet') await renewGateway(run);
    const stuck = (await renewAll(run, 'Reissue from the new root')).filter(
      ({ state }) => state === 'failed' || state === 'busy',
    );
    await awaitStragglers(run, ca, millisecondsOf(within));
    if (stuck.length > 0) {
      await run.approval(
        'Wait for approval to retire the old root',
        `Some that are online were not renewed: ${describeOutcomes(stuck)} ` +
          'Fix them and use "beachhead cert renew", or accept that.',
      );
    }

    await run.onServer('Retire the old root', (server) => server.retireRoot({ ca }));
    if (ca === 'serving') await renewAll(run, 'Have proxies stop trusting the old root');
    const behind = await findStragglers(run, ca);
    return { ca, fingerprint, behind, warnings: warningsFor(ca, behind) };
  });
});

/** Has the new root trusted, and then makes it the signing root. A cancellation before that withdraws the new root. */
async function introduce(run: Runbook, ca: CaName): Promise<void> {
  try {
    if (ca === 'serving') {
      const behind = (await renewAll(run, 'Have proxies trust both roots')).filter(
        ({ role }) => role === 'proxy',
      );
      await run.approval(
        'Wait for approval to present the new root',
        (behind.length > 0
          ? `Some proxies do not trust it yet, which matters if one of ours is their parent: ${describeOutcomes(behind)} `
          : '') + 'Give every client of the proxies both roots, which "beachhead cert root serving" prints.',
      );
    } else await run.step('Have every server trust both roots', () => sleep(SERVERS_NOTICE_WITHIN));
  } catch (error) {
    await CancellationScope.nonCancellable(() =>
      run.onServer('Undo: drop the new root', (server) => server.withdrawRoot({ ca })),
    );
    throw error;
  }
  await run.onServer('Sign with the new root', (server) => server.promoteRoot({ ca }));
}

async function renewGateway(run: Runbook): Promise<void> {
  await run.onServer("Reissue the gateway's certificate, cross-signed by the old root", async (server) => {
    for (const { replaces } of await server.planRenewal({ name: 'gateway', role: 'gateway' }))
      await server.renewServerCertificate({ role: 'gateway', replaces });
    await sleep(SERVERS_NOTICE_WITHIN);
  });
}

/** Runs a renewal sweep, and returns the outcomes of the certificates that were not renewed. */
function renewAll(run: Runbook, label: string): Promise<Outcome[]> {
  return run.step(label, async ({ endAs }) => {
    for (let tries = 1; ; tries++) {
      const { due, outcomes } = await runChild(
        'renewCertificates',
        { wait: true },
        { parentClosePolicy: 'REQUEST_CANCEL' },
      );
      if (tries < TRIES_WHILE_BUSY && outcomes.some(({ state }) => state === 'busy')) {
        await sleep(tries * 5 * SECOND);
        continue;
      }
      // The scheduled sweeps go on trying those that are left.
      if (outcomes.length > 0) endAs('deferred', describeOutcomes(outcomes));
      else if (due === 0 && tries === 1) endAs('skipped', 'no certificate needs it');
      return outcomes;
    }
  });
}

/** Waits for offline sites to leave the old root. The scheduled sweeps renew each site when it reconnects. */
async function awaitStragglers(run: Runbook, ca: CaName, maxWait: number): Promise<void> {
  const deadline = Date.now() + maxWait;
  if (maxWait === 0) return;
  await run.step(`Wait for offline sites until ${formatTime(deadline)}`, async ({ note }) => {
    for (
      let pause = SECOND;
      Date.now() < deadline;
      pause = Math.min(2 * pause, Math.max(maxWait / CHECKS_WHILE_WAITING, 2 * SECOND))
    ) {
      const behind = await serverSteps('See who is on the old root', READING_ALL).findStragglers({ ca });
      note(behind.count === 0 ? undefined : `still on the old root: ${describeStragglers(behind)}`);
      if (behind.count === 0) return;
      await sleep(Math.min(pause, Math.max(deadline - Date.now(), 1)));
    }
  });
}

function findStragglers(run: Runbook, ca: CaName): Promise<Stragglers> {
  return run.onServer(
    'See who is still on the old root',
    (server) => server.findStragglers({ ca }),
    READING_ALL,
  );
}

function describeOutcomes(outcomes: Outcome[]): string {
  const named = outcomes
    .slice(0, 5)
    .map(
      (each) =>
        `${pathOf(each)} (${each.reason ?? (each.state === 'busy' ? 'it is being changed' : 'not reached')})`,
    );
  return `${named.join(', ')}${outcomes.length > named.length ? ' and more' : ''}.`;
}

function warningsFor(ca: CaName, behind: Stragglers): string[] {
  const advice =
    ca === 'fleet'
      ? 'Each renews by itself when it is back, a node only within the grace period.'
      : 'Each changes by itself when it is back, and its clients need the old root until then.';
  return [
    ...(behind.count > 0 ? [`Still on the old root: ${describeStragglers(behind)}. ${advice}`] : []),
    ...(ca === 'fleet'
      ? ['Give remote CLIs the new root, from "beachhead cert root fleet". The old one still works for them.']
      : []),
  ];
}
