import { stringify } from 'yaml';
import type { KeyAndCertificate } from '../../adapters/pki/authority';
import {
  checkAccepted,
  checkServes,
  completeChain,
  pairUp,
  splitRoot,
  type Pair,
} from '../../adapters/pki/chains';
import { issueCredentials } from '../../adapters/pki/cluster-credentials';
import { readUserSupplied } from '../../adapters/pki/user-supplied';
import type { SecretSource } from '../../adapters/store/credentials';
import type { Fleet } from '../../adapters/store/fleet';
import { DRIVERS } from '../../model/clusters/drivers';
import { endpointOfCluster } from '../../model/clusters/kubeadm-file';
import { enrolled, type ClusterRecord, type Member, type MemberSettings } from '../../model/clusters/record';
import type { RoleConfiguration } from '../../model/clusters/reports';
import type { CredentialsView } from '../../model/clusters/views';
import { BeachheadError } from '../../model/errors';
import { joinHostPort, type HostPort } from '../../model/values/addresses';
import type { NodeName } from '../../model/values/names';
import { millisecondsOf } from '../../model/values/quantities';

/**
 * The configuration for a node's role. The role comes from the record alone, so an agent cannot obtain the root's key
 * by asking for it.
 */
export async function roleConfigurationFor(
  fleet: Fleet,
  { name, driver, configuration }: ClusterRecord,
  member: Member,
): Promise<RoleConfiguration> {
  const { settings, address, role, id } = member;
  if (role !== 'manager' || settings.role !== 'manager')
    return { containers: configuration.agents.containers };
  if (DRIVERS[driver].rootIsItsCa) return { containers: configuration.managers.containers };
  if (id === undefined) throw new BeachheadError('Refused', `${member.name} has not joined ${name} yet.`);
  const external = await externalCertificate(fleet.secrets, settings);
  return {
    containers: configuration.managers.containers,
    controller: {
      root: await fleet.clusters.root(name),
      external: external && { key: external.key, certificate: external.served },
      names: [
        ...(address === undefined ? [] : [address]),
        ...(settings.sans ?? []),
        'localhost',
        '127.0.0.1',
      ],
      port: configuration.controller.port,
      lifetime: millisecondsOf(configuration.controller.certificateLifetime),
    },
  };
}

/** Credentials are issued here and not by a workflow, because a private key must never appear in a history. */
export async function credentialsFor(
  fleet: Fleet,
  record: ClusterRecord,
  lifetime: number,
): Promise<CredentialsView> {
  const root = await fleet.clusters.root(record.name);
  if (record.configuration.kubeadm)
    return kubeconfigFor(record.name, endpointOfCluster(record.configuration.kubeadm), root, lifetime);
  const replicas = record.members.filter(({ rootReplica, state }) => rootReplica && state !== 'stale');
  if (replicas.length === 0)
    throw new BeachheadError(
      'Conflict',
      `No manager of ${record.name} has a controller yet. See "beachhead cluster status ${record.name}".`,
    );
  // Ignore a user-supplied certificate that has expired. The managers' addresses work without it, so it must not lock
  // the operator out.
  const external = await Promise.all(
    replicas.map(({ settings }) => externalCertificate(fleet.secrets, settings).catch(() => undefined)),
  );
  return {
    ca: [...new Set([root.certificate, ...external.flatMap((each) => each?.root ?? [])])].join(''),
    ...(await issueCredentials(root, lifetime)),
    endpoints: replicas.map(({ name, address = '' }) => ({
      node: name,
      url: `tcp://${joinHostPort({ host: address, port: record.configuration.controller.port })}`,
    })),
  };
}

async function kubeconfigFor(
  name: string,
  endpoint: HostPort,
  root: KeyAndCertificate,
  lifetime: number,
): Promise<CredentialsView> {
  // Unlike system:masters, this group's rights can be taken away.
  const issued = await issueCredentials(root, lifetime, 'kubeadm:cluster-admins');
  const cluster = {
    server: `https://${joinHostPort(endpoint)}`,
    'certificate-authority-data': btoa(root.certificate),
  };
  const user = { 'client-certificate-data': btoa(issued.certificate), 'client-key-data': btoa(issued.key) };
  const contexts = [{ name, context: { cluster: name, user: name } }];
  const file = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts,
    'current-context': name,
  };
  return { ca: root.certificate, ...issued, endpoints: [], kubeconfig: stringify(file, { version: '1.1' }) };
}

async function externalCertificate(
  secrets: SecretSource,
  { certificateSecret }: MemberSettings,
): Promise<(Pair & { served: string; root: string }) | undefined> {
  if (certificateSecret === undefined) return undefined;
  const pair = pairUp([
    readUserSupplied('certificateSecret', await secrets.reveal('certificateSecret', certificateSecret)),
  ]);
  const chain = completeChain(pair, [], Date.now());
  checkServes(chain, []);
  return { key: pair.key, chain, ...splitRoot(chain) };
}

/** Validates a node's cluster settings early, so that a mistake fails the request and not the join hours later. */
export async function checkEnrolment(
  fleet: Fleet,
  cluster: string,
  node: NodeName,
  settings: MemberSettings,
): Promise<void> {
  enrolled(await fleet.clusters.require(cluster), node, settings, Date.now());
  await fleet.clusters.checkFree(node, cluster);
  const external = await externalCertificate(fleet.secrets, settings);
  if (external) await checkAccepted(external);
}
