import type { ActivityOptions } from '@temporalio/workflow';
import { imageAdvice } from '../../model/cluster/adoption';
import { noQuorum } from '../../model/cluster/entry';
import { spokesmanOf } from '../../model/cluster/quorum';
import { envoyReport, type EnvoyReport } from '../../model/cluster/site';
import { BeachheadError } from '../../model/errors';
import type { NodeName } from '../../model/names';
import { ask, withSlot, type Cluster } from './cluster';
import { checked } from './failures';
import { serverSteps } from './runbook';

/** The host may lack the image, or the link to the gateway. Somebody is likely to be mending that. */
const PERSISTENTLY: ActivityOptions = {
  scheduleToStartTimeout: '1 minute',
  retry: { initialInterval: '2 seconds', maximumInterval: '1 minute', maximumAttempts: 60 },
};

/** Reaches a swarm's node through whichever manager has quorum. `lend` puts a secret in a slot for that manager. */
export async function sendEnvoy(
  cluster: Cluster,
  id: string,
  lend?: (slot: string, manager: NodeName) => Promise<void>,
): Promise<EnvoyReport> {
  const manager = spokesmanOf(cluster.record, await cluster.observe())?.name;
  if (manager === undefined) throw new BeachheadError('Unavailable', noQuorum(cluster.record));
  const image = await serverSteps('Find the worker image').workerImage();
  if (!image) throw new BeachheadError('NotFound', imageAdvice(image));

  const send = (slot?: string): Promise<EnvoyReport> =>
    ask(manager, `Send an envoy to ${id}`, PERSISTENTLY, (site) =>
      checked(envoyReport, site.sendEnvoy({ id, image: image.reference, slot })),
    );
  return lend ? withSlot((slot) => lend(slot, manager).then(() => send(slot))) : send();
}
