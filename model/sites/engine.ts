/** What the server and a node say to each other about the node's engine. */
import { z } from 'zod';
import { memberStatus } from '../clusters/reports';
import type { BlobReference, ImageSource } from '../fleet/images';
import { proxyObservation } from '../nodes/observations';
import type { Fqdn, NodeName } from '../values/names';

/** Only containers and volumes with the `role` label are ever touched. */
export const LABEL = {
  role: 'io.beachhead.role',
  fleet: 'io.beachhead.fleet',
  fqdn: 'io.beachhead.fqdn',
  incarnation: 'io.beachhead.incarnation',
  tarball: 'io.beachhead.tarball',
  configuration: 'io.beachhead.configuration',
  ports: 'io.beachhead.ports',
  source: 'io.beachhead.source',
} as const;

export const WORKER_CONTAINER = 'beachhead-node';
export const CERTIFICATES_VOLUME = 'beachhead-certificates';
export const CERTIFICATES_DIRECTORY = '/var/lib/beachhead';
export const CONTROLLER_CONTAINER = 'beachhead-controller';
export const CONTROLLER_FILE = 'cluster/controller.json';
export const STATUS_PORT = 7481;

/** In labels and container names, "errand" means a short-lived helper container. */
export const HELPER_ROLE = 'errand';

/** Where our containers have the engine's socket. Under /var/run, a link, Docker 29.5.1 could not copy into them. */
export const ENGINE_SOCKET = '/run/docker.sock';
export const HOST_SOCKETS = { docker: '/var/run/docker.sock', podman: '/run/podman/podman.sock' };

/** On a Podman host, the join script installs this unit to start our containers after a reboot. */
export const BOOT_UNIT = '/etc/systemd/system/beachhead-node.service';

/** The files through which a join reaches the worker, and the worker answers. */
export const TOKEN_FILE = 'join-token';
export const JOIN_STATUS_FILE = 'join-status.json';

export const joinStatus = z.object({
  state: z.enum(['delivered', 'retrying', 'refused', 'joined']),
  code: z.string().max(100).optional(),
  message: z.string().max(2000),
});

export type JoinStatus = z.output<typeof joinStatus>;

/** Everything a node needs to run one revision of a proxy. None of it is secret. */
export interface Deployment {
  fqdn: Fqdn;
  node: NodeName;
  incarnation: string;
  tarball: BlobReference;
  /** Revisions that have this in common differ only in certificates, which need no new container. */
  configuration?: string;
  image: ImageSource;
  ports: { http: number; https?: number; ssh?: number };
  salt?: boolean;
  tftp?: boolean;
  /** False if the host's firewall is to be left alone. */
  firewall?: boolean;
  /** The digest of the certificate that the container must present, if its tarball has one. */
  fingerprint?: string;
  /** The CA that clients check that certificate by. */
  servingCa: string;
}

const shortText = z.string().max(500);

export const hostReport = z.object({
  hostname: shortText,
  version: shortText,
  engine: shortText,
  engineKind: z.enum(['docker', 'podman']).optional(),
  architecture: shortText.optional(),
  containers: z.array(
    z.object({ name: shortText, role: shortText, image: shortText, state: shortText, status: shortText }),
  ),
  images: z.array(z.object({ reference: shortText, role: shortText, id: shortText, size: z.number() })),
  identity: z.object({ name: shortText, uri: shortText, expiresAt: shortText }).optional(),
  cluster: memberStatus.optional(),
  /** What the node sees of the proxies that it keeps. Older workers do not say. */
  proxies: z.array(proxyObservation.extend({ fqdn: shortText })).optional(),
});

export type HostReport = z.output<typeof hostReport>;

/** Where a node got an object from. */
export const route = z.enum(['bucket', 'gateway']);
export type Route = z.output<typeof route>;

export const sentences = z.array(z.string().max(1000)).max(1000);

/** What a node has done that its operator should hear of, and what it could not do. */
const siteReport = z.object({ notes: sentences, warnings: sentences });
export type SiteReport = z.output<typeof siteReport>;

/** What a start did to a proxy's container. Older workers do not say. */
export const containerChange = z.enum(['created', 'replaced', 'started', 'kept']);
export type ContainerChange = z.output<typeof containerChange>;

/** A worker of release 1 answers a start with its warnings alone. */
export const startReport = siteReport
  .extend({ container: containerChange.optional() })
  .or(sentences.transform((warnings) => ({ notes: [], warnings, container: undefined })));
export type StartReport = z.output<typeof startReport>;

/** A worker of release 1 answers a clean-up with the names of the removed proxies alone. */
export const cleanUpReport = siteReport
  .extend({ removed: sentences })
  .or(sentences.transform((removed) => ({ removed, notes: [], warnings: [] })));

export type CleanUpReport = z.output<typeof cleanUpReport>;
