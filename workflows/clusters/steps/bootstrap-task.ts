import { imageAdvice } from '../../../model/clusters/adoption';
import { noQuorum } from '../../../model/clusters/entry';
import { quorateManagerOf } from '../../../model/clusters/quorum';
import { bootstrapReport, type BootstrapReport } from '../../../model/clusters/reports';
import { BeachheadError } from '../../../model/errors';
import type { NodeName } from '../../../model/values/names';
import { HOUR, MINUTE } from '../../../model/values/quantities';
import { hasFailureCode } from '../../lib/failures';
import { serverSteps } from '../../lib/server-calls';
import { asNode, callSite, checked, type Bounded } from '../../lib/site-calls';
import { withSlot } from '../../lib/slots';
import { Cluster } from './cluster';

/**
 * Keeps retrying for an hour: the host may lack the image or a route to the gateway, and somebody may be fixing that.
 */
const RETRY_FOR_AN_HOUR: Bounded = {
  within: HOUR,
  attemptWithin: 10 * MINUTE,
  offlineAfter: MINUTE,
  attempts: Infinity,
};

/** Limits how often the task moves to another manager, so that it ends even if managers keep losing role or quorum. */
const MANAGERS_TO_TRY = 5;

/** Puts a join secret in a slot from which only this manager can fetch it. */
type Share = (slot: string, manager: NodeName) => Promise<void>;

/** Runs the bootstrap task on a Swarm node, through whichever manager has quorum. */
export async function runBootstrapTask(
  cluster: Cluster,
  id: string,
  share?: Share,
): Promise<BootstrapReport> {
  for (let tried = 1; tried <= MANAGERS_TO_TRY; tried++) {
    try {
      return await throughAManager(
        tried === 1 ? cluster : await Cluster.read(cluster.run, cluster.name),
        id,
        share,
      );
    } catch (error) {
      if (!hasFailureCode(error, 'NotManager')) throw error;
    }
  }
  throw new BeachheadError(
    'Unavailable',
    `The managers of ${cluster.name} keep losing their role or their quorum.`,
  );
}

async function throughAManager(
  cluster: Cluster,
  id: string,
  share: Share | undefined,
): Promise<BootstrapReport> {
  const manager = quorateManagerOf(cluster.record, await cluster.observe())?.name;
  if (manager === undefined) throw new BeachheadError('Unavailable', noQuorum(cluster.record));
  const image = await serverSteps('Find the worker image').workerImage();
  if (!image) throw new BeachheadError('NotFound', imageAdvice(image));

  const send = (slot?: string): Promise<BootstrapReport> =>
    callSite(asNode(manager), `Run the bootstrap task on ${id}`, RETRY_FOR_AN_HOUR, (site) =>
      checked(bootstrapReport, site.runBootstrapTask({ id, image: image.reference, slot })),
    );
  return share ? withSlot((slot) => share(slot, manager).then(() => send(slot))) : send();
}
