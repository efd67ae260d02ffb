import { X509Certificate } from 'node:crypto';
import type { z } from 'zod';
import { sha256 } from '../../adapters/pki/digest';
import { Collection } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import { sourceOf, type ByName, type Listing } from '../../adapters/store/listing';
import { backupRecord } from '../../model/clusters/backups';
import { attempt, BeachheadError } from '../../model/errors';
import { ignoreDamage } from '../../model/fleet/damage';
import type { Validity } from '../../model/health/common-checks';
import { viewOfProxy, type ProxyRecord } from '../../model/proxies/record';
import { faultsOf, viewOfStatus } from '../../model/proxies/status';
import type { ProxyView } from '../../model/views';
import { bySubject, watcherStates } from '../health/state';

interface Reader<Summary> extends Pick<Listing<Summary>, 'ifCurrent'> {
  /** Reads the summaries of all records of a kind, or with `name`, of that one alone. */
  (name?: string): Promise<ByName<Summary>>;
}

const whole = <Value>(record: Value): Value => record;

/** What lists and health checks need of each kind of record. A record that has not changed is not read again. */
export const summariesOf = (fleet: Fleet) =>
  ({
    nodes: reader(fleet, fleet.nodes, whole),
    settings: reader(fleet, fleet.nodeSettings, whole),
    contacts: reader(fleet, fleet.contacts, whole),
    identities: reader(fleet, fleet.identities.node, ({ incarnation, pem }) => ({
      incarnation,
      digest: sha256(pem),
      validity: validityOf(pem),
    })),
    proxyIdentities: reader(fleet, fleet.identities.proxy, ({ pem }) => ({ digest: sha256(pem) })),
    proxies: reader(fleet, fleet.proxies, summaryOfProxy),
    presented: reader(fleet, fleet.presented, ({ pem }) => validityOf(pem)),
    statuses: reader(fleet, fleet.statuses, (record) => ({
      ...viewOfStatus(record),
      faults: faultsOf(record),
    })),
    invitations: reader(fleet, fleet.invitations.records, whole),
    clusters: reader(fleet, fleet.clusters.records, whole),
    reports: reader(fleet, fleet.clusters.reports, whole),
    /** By "CLUSTER/ID". */
    clusterBackups: reader(
      fleet,
      new Collection(fleet.store, 'cluster-backups', backupRecord),
      ({ takenAt }) => Date.parse(takenAt),
    ),
    /** By `pathOf` the certificate. */
    renewalFailures: reader(fleet, fleet.renewalFailures, () => true),
    watcher: reader(fleet, watcherStates(fleet.store), (state) => ({
      subjects: bySubject(state),
      webhookFailure: state.webhookFailure,
    })),
  }) as const;

export interface ProxySummary {
  view: ProxyView;
  incarnation?: string;
  certificate?: Validity;
}

export function summaryOfProxy(record: ProxyRecord): ProxySummary {
  return {
    view: viewOfProxy(record),
    incarnation: record.current?.incarnation,
    certificate: record.current?.certificate && validityOf(record.current.certificate.pem),
  };
}

export function validityOf(pem: string): Validity {
  const certificate = attempt(() => new X509Certificate(pem));
  if (!certificate)
    throw new BeachheadError('Corrupt', 'A stored certificate is damaged. See "beachhead doctor".');
  return { notBefore: Date.parse(certificate.validFrom), notAfter: Date.parse(certificate.validTo) };
}

function reader<Schema extends z.ZodType, Summary>(
  { listings }: Fleet,
  records: Collection<Schema>,
  summarise: (record: z.output<Schema>) => Summary,
): Reader<Summary> {
  const listing = listings.of('summaries', sourceOf(records, summarise));
  const one = async (name: string): Promise<Summary | undefined> => {
    const record = await records.get(name);
    return record === undefined ? undefined : summarise(record);
  };
  const read = async (name?: string): Promise<ByName<Summary>> =>
    name === undefined ? listing.read('recent') : new Map([[name, await one(name).catch(ignoreDamage)]]);
  return Object.assign(read, { ifCurrent: listing.ifCurrent.bind(listing) });
}
