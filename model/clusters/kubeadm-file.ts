/** The operator's kubeadm file, and the files that are made from it for each node. Unknown fields pass through. */

import { z } from 'zod';
import { hostName, joinHostPort, splitHostPort, type HostPort } from '../values/addresses';
import { Broken, typedText } from '../values/parse';
import { port } from '../values/quantities';
import { quoted } from '../values/text';

const KUBEADM = 'kubeadm.k8s.io/v1beta4';

const VERSIONS: Partial<Record<string, string>> = {
  InitConfiguration: KUBEADM,
  ClusterConfiguration: KUBEADM,
  UpgradeConfiguration: KUBEADM,
  KubeletConfiguration: 'kubelet.config.k8s.io/v1beta1',
  KubeProxyConfiguration: 'kubeproxy.config.k8s.io/v1alpha1',
};

/** Kubelet arguments that are specific to one host, so other nodes must not inherit them from the file. */
const OWN_ARGUMENTS = ['node-ip', 'hostname-override', 'provider-id'];

/** Far more than kubeadm's own types have, and little enough to fit in a fleet file. */
const MAX_DOCUMENT_DEPTH = 32;

const document = z.looseObject({ apiVersion: z.string(), kind: z.string() });
export type KubeadmDocument = z.output<typeof document>;

const initFields = z.looseObject({
  localAPIEndpoint: z
    .looseObject({ advertiseAddress: z.string().optional(), bindPort: z.int().optional() })
    .optional(),
  nodeRegistration: z
    .looseObject({
      name: z.string().optional(),
      criSocket: z.string().optional(),
      imagePullPolicy: z.string().optional(),
      ignorePreflightErrors: z.array(z.string()).optional(),
      kubeletExtraArgs: z.array(z.looseObject({ name: z.string() })).optional(),
    })
    .optional(),
  skipPhases: z.array(z.string()).optional(),
});

const clusterFields = z.looseObject({
  controlPlaneEndpoint: z.string().optional(),
  certificatesDir: z.string().optional(),
  etcd: z.looseObject({ external: z.unknown().optional() }).optional(),
});

const upgradeFields = z.looseObject({
  apply: z.looseObject({}).optional(),
  node: z.looseObject({}).optional(),
});

const FIELDS: Partial<Record<string, z.ZodType>> = {
  InitConfiguration: initFields,
  ClusterConfiguration: clusterFields,
  UpgradeConfiguration: upgradeFields,
};

export const kubeadmDocuments = z
  .array(document)
  .refine((documents) => !isDeeperThan(MAX_DOCUMENT_DEPTH, documents), {
    error: `must not be nested more than ${MAX_DOCUMENT_DEPTH} levels deep`,
    abort: true,
  })
  .superRefine((documents, context) => {
    for (const message of faultsIn(documents)) context.addIssue({ code: 'custom', message });
  })
  // Drop the file's secrets, so that they never reach a workflow history. Beachhead makes its own tokens, and transfers
  // the keys itself.
  .transform((documents) =>
    documents.map((each) => without(each, 'bootstrapTokens', 'certificateKey') as KubeadmDocument),
  );

export const kubernetesVersion = typedText((text): string | Broken =>
  /^v?\d+\.\d+\.\d+$/i.test(text)
    ? text.replace(/^v/i, '')
    : new Broken('must be a whole version, such as 1.34.3'),
);

/** The node for which a kubeadm file is generated. */
export interface KubeadmNode {
  name: string;
  manager: boolean;
  address: string | undefined;
  /** The operator chose the address, so the kubelet must be told too. */
  pinned: boolean;
}

export function initOf(documents: KubeadmDocument[]): z.output<typeof initFields> {
  return initFields.parse(find(documents, 'InitConfiguration') ?? {});
}

export function endpointOfCluster(documents: KubeadmDocument[]): HostPort {
  const endpoint = clusterFields.parse(find(documents, 'ClusterConfiguration')).controlPlaneEndpoint ?? '';
  if (/^(\[.*\]|[^:]*):\d+$/.test(endpoint)) return splitHostPort(endpoint);
  return { host: endpoint.replace(/^\[|\]$/g, ''), port: apiServerPortOf(documents) };
}

/** The port on each manager. That of the cluster's endpoint may be a load balancer's. */
export function apiServerPortOf(documents: KubeadmDocument[]): number {
  return initOf(documents).localAPIEndpoint?.bindPort ?? 6443;
}

export function initFile(documents: KubeadmDocument[], node: KubeadmNode): KubeadmDocument[] {
  const init = initOf(documents);
  const own = node.pinned ? registrationOf(documents, node) : { ...init.nodeRegistration, name: node.name };
  const advertiseAddress = node.pinned
    ? node.address
    : (init.localAPIEndpoint?.advertiseAddress ?? node.address);
  return withInit(
    documents,
    { localAPIEndpoint: { ...init.localAPIEndpoint, advertiseAddress }, nodeRegistration: own },
    [],
  );
}

/** The file that starts a control plane on restored etcd data. It skips phases that would overwrite that data. */
export function restoreFile(
  documents: KubeadmDocument[],
  node: KubeadmNode,
  version: string,
  etcdFolder: string,
): KubeadmDocument[] {
  const registration = registrationOf(documents, node);
  const ignorePreflightErrors = registration.ignorePreflightErrors?.includes('all')
    ? ['all']
    : [...(registration.ignorePreflightErrors ?? []), `DirAvailable-${etcdFolder.replaceAll('/', '-')}`];
  const changes = {
    localAPIEndpoint: { ...initOf(documents).localAPIEndpoint, advertiseAddress: node.address },
    nodeRegistration: { ...registration, ignorePreflightErrors },
  };
  return withInit(documents, changes, ['upload-config', 'bootstrap-token', 'addon']).map((each) =>
    each.kind === 'ClusterConfiguration' ? { ...each, kubernetesVersion: version } : each,
  );
}

export function joinFile(
  documents: KubeadmDocument[],
  node: KubeadmNode,
  token: string,
  caHash: string,
): KubeadmDocument[] {
  const { localAPIEndpoint, patches, timeouts } = initOf(documents);
  const bootstrapToken = {
    apiServerEndpoint: joinHostPort(endpointOfCluster(documents)),
    token,
    caCertHashes: [`sha256:${caHash}`],
  };
  const controlPlane = node.manager
    ? { localAPIEndpoint: { ...localAPIEndpoint, advertiseAddress: node.address } }
    : undefined;
  return [
    {
      apiVersion: KUBEADM,
      kind: 'JoinConfiguration',
      discovery: { bootstrapToken },
      controlPlane,
      nodeRegistration: registrationOf(documents, node),
      patches,
      timeouts,
      skipPhases: skippedOf(documents, /^preflight$/),
    },
  ];
}

/**
 * Inherits the InitConfiguration's patches, which an upgrade would otherwise undo. Fields of the operator's own
 * UpgradeConfiguration take precedence.
 */
export function upgradeFile(documents: KubeadmDocument[], version: string): KubeadmDocument[] {
  const {
    nodeRegistration: { imagePullPolicy, imagePullSerial, ignorePreflightErrors } = {},
    patches,
    timeouts,
  } = initOf(documents);
  const inherited = {
    imagePullPolicy,
    imagePullSerial,
    ignorePreflightErrors,
    patches,
    skipPhases: skippedOf(documents, /^(preflight$|addon)/),
  };
  const own = upgradeFields.parse(find(documents, 'UpgradeConfiguration') ?? {});
  return [
    {
      apiVersion: KUBEADM,
      kind: 'UpgradeConfiguration',
      timeouts,
      ...own,
      apply: { ...inherited, ...own.apply, kubernetesVersion: `v${version}` },
      node: { ...inherited, ...own.node },
    },
  ];
}

function isDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((each) => isDeeperThan(levels - 1, each));
}

function faultsIn(documents: KubeadmDocument[]): string[] {
  const faults = documents.flatMap((each) => faultsOf(each, documents));
  if (faults.length > 0) return [...new Set(faults)];
  const {
    controlPlaneEndpoint,
    certificatesDir = '/etc/kubernetes/pki',
    etcd,
  } = clusterFields.parse(find(documents, 'ClusterConfiguration') ?? {});
  if (!controlPlaneEndpoint) return [MISSING_ENDPOINT];
  const { host, port: number } = endpointOfCluster(documents);
  return [
    ...(hostName.safeParse(host).success && port.safeParse(number).success
      ? []
      : [`controlPlaneEndpoint ${quoted(controlPlaneEndpoint)} must be HOST or HOST:PORT`]),
    ...(etcd?.external
      ? [
          'etcd.external is not supported: Beachhead backs up and recovers the etcd that kubeadm runs on the managers',
        ]
      : []),
    ...(/^\/etc\/kubernetes\/pki\/?$/.test(certificatesDir)
      ? []
      : ['certificatesDir must stay /etc/kubernetes/pki']),
  ];
}

export const MISSING_ENDPOINT =
  'the ClusterConfiguration has no controlPlaneEndpoint, and without one kubeadm lets no second manager join. ' +
  'Set it to a load balancer before the managers, or to a DNS name that you can point at any of them';

function faultsOf(one: KubeadmDocument, all: KubeadmDocument[]): string[] {
  const { kind, apiVersion } = one;
  const wanted = Object.hasOwn(VERSIONS, kind) ? VERSIONS[kind] : undefined;
  if (kind === 'JoinConfiguration')
    return ['has a JoinConfiguration. Take it out: one is made for each node'];
  if (wanted === undefined)
    return [`has a document of the kind ${quoted(kind)}; the kinds are ${Object.keys(VERSIONS).join(', ')}`];
  if (wanted === KUBEADM && apiVersion.startsWith('kubeadm.k8s.io/v1beta') && apiVersion < KUBEADM)
    return [`is ${apiVersion}. Convert it with "kubeadm config migrate --old-config FILE --new-config NEW"`];
  if (apiVersion !== wanted) return [`its ${kind} is ${quoted(apiVersion)}, and must be ${wanted}`];
  if (find(all, kind) !== one) return [`has more than one ${kind}`];
  return (
    FIELDS[kind]
      ?.safeParse(one)
      .error?.issues.map(({ path, message }) => `${[kind, ...path.map(String)].join('.')}: ${message}`) ?? []
  );
}

function withInit(documents: KubeadmDocument[], changes: object, skipped: string[]): KubeadmDocument[] {
  const init = initOf(documents);
  // kubeadm makes a bootstrap token even if nobody needs it, so let it expire soon, and skip the phase that prints it.
  const own = {
    bootstrapTokens: [{ ttl: '1m' }],
    skipPhases: [...new Set([...(init.skipPhases ?? []), ...skipped, 'show-join-command'])],
  };
  const rest = documents.filter(
    ({ kind }) => kind !== 'InitConfiguration' && kind !== 'UpgradeConfiguration',
  );
  return [{ ...init, apiVersion: KUBEADM, kind: 'InitConfiguration', ...changes, ...own }, ...rest];
}

function registrationOf(
  documents: KubeadmDocument[],
  { name, manager, address, pinned }: KubeadmNode,
): NonNullable<z.output<typeof initFields>['nodeRegistration']> {
  const { nodeRegistration: given = {} } = initOf(documents);
  const shared = given.kubeletExtraArgs?.filter((each) => !OWN_ARGUMENTS.includes(each.name)) ?? [];
  return {
    ...(manager ? given : without(given, 'taints')),
    name,
    kubeletExtraArgs: [...shared, ...(pinned ? [{ name: 'node-ip', value: address }] : [])],
  };
}

function skippedOf(documents: KubeadmDocument[], pattern: RegExp): string[] | undefined {
  return initOf(documents).skipPhases?.filter((phase) => pattern.test(phase));
}

function find(documents: KubeadmDocument[], kind: string): KubeadmDocument | undefined {
  return documents.find((each) => each.kind === kind);
}

function without(fields: object, ...keys: string[]): object {
  return Object.fromEntries(Object.entries(fields).filter(([key]) => !keys.includes(key)));
}
