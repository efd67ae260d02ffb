import { clusterConfiguration } from '../../model/clusters/configuration';
import { newCluster } from '../../model/clusters/record';

/** Records and reports for the tests of decisions. A node named x has the id x-id, in the cluster "swarm". */

export const INCARNATION = 'aaaaaaaa';

export function member(name: string, role = 'manager', changes = {}) {
  return {
    name,
    enrolledAt: 1,
    settings: { role },
    role,
    state: 'settled',
    revision: 0,
    id: `${name}-id`,
    rootReplica: role === 'manager',
    ...changes,
  };
}

export function newcomer(name: string, role = 'manager', settings = {}) {
  return member(name, role, {
    id: undefined,
    state: 'pending',
    rootReplica: false,
    settings: { role, ...settings },
  });
}

export function cluster(members: object[], changes = {}) {
  const configuration = clusterConfiguration.parse({});
  return {
    ...newCluster({ name: 'shop', incarnation: INCARNATION, driver: 'swarm', initNode: 'a', configuration }),
    id: 'swarm',
    members,
    ...changes,
  };
}

/** The votes are by node. An agent has none. */
export function peers(votes: Record<string, string | undefined>) {
  return Object.entries(votes).map(([hostname, vote]) => ({
    id: `${hostname}-id`,
    hostname,
    address: '192.0.2.1',
    role: vote ? 'manager' : 'agent',
    vote,
    ready: vote !== 'unreachable',
    drained: false,
  }));
}

export const EMPTY = { followed: 0 };

export function holding(name: string, role = 'manager', changes = {}) {
  return {
    held: { clusterId: 'swarm', id: `${name}-id`, role, address: '192.0.2.1' },
    followed: 1,
    madeFor: INCARNATION,
    ...changes,
  };
}

export function leading(name: string, votes: Record<string, string | undefined>, generation = 1) {
  return holding(name, 'manager', { consensus: { generation, peers: peers(votes) }, followed: generation });
}

export const byNode = (reports: object) => new Map(Object.entries(reports));
