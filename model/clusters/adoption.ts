import { BeachheadError } from '../errors';
import type { ImageSource } from '../fleet/images';
import { MAX_MEMBERS } from '../limits';
import { hasQuorum } from './quorum';
import type { ClusterRecord } from './record';
import type { MemberReport, Peer } from './reports';

export interface Adoptable {
  id: string;
  generation: number;
  peers: Peer[];
}

export function adoptable(node: string, report: MemberReport, before: ClusterRecord | undefined): Adoptable {
  const { held, consensus } = report;
  const refuse = (reason: string): BeachheadError => new BeachheadError('Rejected', reason);
  if (before && before.driver !== 'swarm')
    throw refuse(`${before.name} is a ${before.driver} cluster, and only a swarm can be adopted.`);
  if (held?.clusterId === undefined)
    throw refuse(`${node} is in no swarm. To start one, use "beachhead cluster create".`);
  if (held.role !== 'manager')
    throw refuse(`${node} is a worker of its swarm. Adopt it from one of its managers.`);
  if (!consensus || !hasQuorum(report))
    throw refuse(`The swarm of ${node} has no quorum. Bring its managers back first.`);
  if (consensus.locked)
    throw refuse(
      'The swarm has autolock on, so it could be neither backed up nor recovered. Turn that off with "docker swarm update --autolock=false".',
    );
  if (consensus.peers.filter(({ ready }) => ready).length > MAX_MEMBERS)
    throw refuse(`The swarm has more nodes than the limit of ${MAX_MEMBERS}.`);
  if (before?.id !== undefined && before.id !== held.clusterId)
    throw refuse(`${before.name} is another swarm already. Choose another name.`);
  return { id: held.clusterId, ...consensus };
}

export function imageAdvice(image: ImageSource | undefined): string {
  if (!image)
    return 'The server has no worker image, so the other nodes cannot join. Upload one with "beachhead image push".';
  return image.archive
    ? `The other nodes get their worker from a Swarm service, which cannot fetch from the server. Preload ${image.reference} on each with "docker load", or name an image in a registry as images.node in the settings.`
    : `The other nodes get their worker from a Swarm service, so each must be able to pull ${image.reference} from its registry, or have it preloaded.`;
}
