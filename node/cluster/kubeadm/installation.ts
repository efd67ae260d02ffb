import { X509Certificate } from 'node:crypto';
import { parse } from 'yaml';
import { z } from 'zod';
import { factsOf } from '../../../adapters/pki/certificates';
import { keyDigest } from '../../../adapters/pki/keys';
import { memberReport, type Observation } from '../../../model/clusters/reports';
import { attempt } from '../../../model/errors';
import { endpointOf, joinHostPort, type HostPort } from '../../../model/values/addresses';
import { Etcd } from './etcd';
import { Kubernetes } from './kubernetes';

export const ETC = '/etc/kubernetes';

/**
 * Written, with the node's name, only once kubeadm has finished, so an interrupted join is not taken for a whole one.
 */
export const MEMBER_FILE = 'beachhead-member';

/** Where a recovery keeps the manifests while etcd must not run. */
export const PARKED = 'beachhead-parked';

export const CONTROL_PLANE_PODS = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];

/** The keys and certificates that are the same on every manager. */
export const SHARED_KEYS = [
  'ca.crt',
  'ca.key',
  'sa.key',
  'sa.pub',
  'front-proxy-ca.crt',
  'front-proxy-ca.key',
  'etcd/ca.crt',
  'etcd/ca.key',
].map((name) => `pki/${name}`);

const LEAVES = [
  'apiserver',
  'apiserver-etcd-client',
  'apiserver-kubelet-client',
  'etcd/server',
  'etcd/peer',
].map((name) => `pki/${name}.crt`);

export const FILES = [
  ...[
    MEMBER_FILE,
    'admin.conf',
    'pki/ca.crt',
    'pki/etcd/ca.crt',
    'pki/etcd/healthcheck-client.crt',
    'pki/etcd/healthcheck-client.key',
    ...LEAVES,
  ],
  ...['manifests', PARKED].flatMap((folder) => [`${folder}/etcd.yaml`, `${folder}/kube-apiserver.yaml`]),
];

export type Files = ReadonlyMap<string, string>;

const pod = z.object({
  spec: z.object({
    containers: z.tuple([z.object({ image: z.string(), command: z.array(z.string()) })], z.unknown()),
  }),
});

const kubeconfig = z.object({
  clusters: z.array(z.object({ cluster: z.object({ server: z.string() }) })),
  users: z.tuple(
    [z.object({ user: z.object({ 'client-certificate-data': z.string(), 'client-key-data': z.string() }) })],
    z.unknown(),
  ),
});

export interface ControlPlane {
  address: string;
  /** The cluster's controlPlaneEndpoint. */
  endpoint: HostPort | undefined;
  version: string;
  etcd: Etcd;
  kubernetes: Kubernetes;
  /** What etcd runs with. */
  member: { name: string; image: string; folder: string; peerUrl: string };
  parked: boolean;
  certificate: Observation['certificate'];
}

/** What kubeadm has put on a host, or in a backup. */
export interface Installation {
  /** The digest of the CA's public key, by which kubeadm itself tells clusters apart. */
  clusterId?: string;
  name?: string;
  controlPlane?: ControlPlane;
}

export function installationIn(files: Files): Installation {
  const ca = files.get('pki/ca.crt');
  return {
    clusterId: ca === undefined ? undefined : attempt(() => keyDigest(ca)),
    name: files.get(MEMBER_FILE)?.trim() || undefined,
    controlPlane: controlPlaneIn(files),
  };
}

function controlPlaneIn(files: Files): ControlPlane | undefined {
  const text = (path: string): string => files.get(path) ?? '';
  const [etcd, api] = ['etcd', 'kube-apiserver'].map((name) => {
    const manifest = files.get(`manifests/${name}.yaml`) ?? text(`${PARKED}/${name}.yaml`);
    const [container] = attempt(() => pod.parse(parse(manifest)).spec.containers) ?? [];
    const flag = (wanted: string): string =>
      container?.command.findLast((word) => word.startsWith(`--${wanted}=`))?.slice(wanted.length + 3) ?? '';
    return container && { image: container.image, flag };
  });
  if (!etcd || !api) return undefined;

  const { users, clusters } = attempt(() => kubeconfig.parse(parse(text('admin.conf')))) ?? {};
  const admin = users?.[0].user;
  const [cert = '', key = ''] = [admin?.['client-certificate-data'], admin?.['client-key-data']].map((data) =>
    atob(data ?? ''),
  );
  const address = api.flag('advertise-address');
  const [etcdUrl = ''] = etcd.flag('listen-client-urls').split(',');
  const leaves = [cert, ...LEAVES.map(text)].flatMap(
    (pem) => attempt(() => factsOf(new X509Certificate(pem))) ?? [],
  );
  const [soonest] = leaves.sort((a, b) => a.notAfter - b.notAfter);
  return {
    address,
    endpoint: attempt(() => endpointOf(new URL(clusters?.[0]?.cluster.server ?? ''))),
    version: /:(v[\d.]+)/.exec(api.image.replace(/^.*\//, ''))?.[1] ?? '',
    etcd: new Etcd(etcdUrl, {
      ca: text('pki/etcd/ca.crt'),
      cert: text('pki/etcd/healthcheck-client.crt'),
      key: text('pki/etcd/healthcheck-client.key'),
    }),
    kubernetes: new Kubernetes(
      `https://${joinHostPort({ host: address, port: Number(api.flag('secure-port')) })}`,
      { ca: text('pki/ca.crt'), cert, key },
    ),
    member: {
      name: etcd.flag('name'),
      image: etcd.image,
      folder: etcd.flag('data-dir'),
      peerUrl: etcd.flag('initial-advertise-peer-urls'),
    },
    parked: !files.has('manifests/etcd.yaml'),
    certificate: soonest && memberReport.shape.certificate.safeParse(soonest).data,
  };
}
