/** Carries out `proxy.containerConfig`: onboards the proxy or changes it, and returns its tarball. */
import type { Stash } from '../../adapters/store/credentials';
import type { Outcome } from '../../adapters/temporal/outcomes';
import { BeachheadError, hasCode, isErrorCode } from '../../model/errors';
import type { Caller } from '../../model/fleet/access';
import { checkReplaceable, settingsFor, type ContainerConfig } from '../../model/proxies/container-config';
import { revisionsOf, type ProxyRequest } from '../../model/proxies/record';
import { formatDuration, SECOND } from '../../model/values/quantities';
import { tarballToRun } from '../../services/proxies/download';
import type { Services } from '../../services/services';
import { requestFrom } from '../operator/proxy-forms';
import { tlsFieldsFor } from './certificates';

/** mgrctl gives up after 60 seconds. The operation must have ended by then, or it could succeed after the call failed. */
const TIME_TO_FINISH = 35 * SECOND;
const TIME_TO_UNDO = 15 * SECOND;

type Revising = 'onboardProxy' | 'updateProxy';

interface Starter {
  by: Caller;
  /** Gets the operation's id, for the audit trail. */
  onStart(operation: string): void;
}

export async function containerConfig(
  services: Services,
  config: ContainerConfig,
  starter: Starter,
): Promise<Buffer> {
  const { fleet, overview, planner } = services;
  const fqdn = config.proxyName;
  const tls = await tlsFieldsFor(config);
  const proxies = (await overview.proxies()).map(({ view }) => view);
  checkReplaceable(fqdn, tls.cnames ?? [], proxies);

  const revise = async (): Promise<void> => {
    const existing = (await fleet.proxies.get(fqdn))?.current?.spec;
    const form = { ...settingsFor(config, existing, await fleet.uyuni()), ...tls };
    const { request, stash } = await requestFrom(services, form);
    await (existing ? planner.change(request, stash) : planner.specOfNew(request, stash));
    try {
      await run(services, existing ? 'updateProxy' : 'onboardProxy', { request, stash }, starter);
    } catch (error) {
      // If another call has onboarded the proxy meanwhile, this call changes it, as any later call would.
      if (existing || !hasCode(error, 'Conflict') || !(await fleet.proxies.get(fqdn))?.current) throw error;
      await revise();
    }
  };
  await revise();
  return tarballToRun(services, fqdn);
}

async function run(
  services: Services,
  type: Revising,
  { request, stash }: { request: ProxyRequest; stash: Stash },
  starter: Starter,
): Promise<void> {
  await stash.save();
  const { id } = await services.operations.start(type, request, { by: starter.by });
  starter.onStart(id);
  const { error } = await services.operations
    .outcome(type, id, TIME_TO_FINISH)
    .catch(() => giveUp(services, type, id));
  if (!error) return;
  await dropUnusedKey(services, request);
  throw new BeachheadError(isErrorCode(error.code) ? error.code : 'Conflict', error.message);
}

/** Cancels the operation. It may still succeed, if it was at its last step. */
async function giveUp({ operations }: Services, type: Revising, id: string): Promise<Outcome> {
  const step = (await operations.show(id)).steps.findLast(({ state }) => state === 'running');
  await operations.cancel(id).catch((error: unknown) => {
    if (!hasCode(error, 'Conflict')) throw error;
  });
  const where = step ? ` at the step "${step.label}"${step.note === undefined ? '' : ` (${step.note})`}` : '';
  const cause = `The operation ${id} was cancelled after ${formatDuration(TIME_TO_FINISH)}${where}.`;
  const outcome = await operations.outcome(type, id, TIME_TO_UNDO).catch(() => {
    throw new BeachheadError(
      'Unavailable',
      `${cause} Follow its undo with "beachhead operation show ${id}".`,
    );
  });
  if (outcome.error?.code !== 'Cancelled') return outcome;
  return { error: { code: 'Unavailable', message: `${cause} Nothing has changed. Call again later.` } };
}

/** An operation that fails before it has written a draft leaves the key that was stored for it. */
async function dropUnusedKey({ fleet }: Services, { fqdn, keySecret }: ProxyRequest): Promise<void> {
  const inUse = revisionsOf(await fleet.proxies.get(fqdn)).some(({ spec }) => spec.keySecret === keySecret);
  if (keySecret !== undefined && !inUse)
    await fleet.secrets.dropStashOf({ kind: 'proxy', name: fqdn }, [keySecret]);
}
