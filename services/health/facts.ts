import type { Fleet } from '../../adapters/store/fleet';
import { lastBackupIn } from '../../adapters/store/fleet-backup';
import type { ByName } from '../../adapters/store/listing';
import { linkTo } from '../../adapters/temporal/operation-views';
import { pathOf, type Role } from '../../model/certificates/requests';
import { soonestCertificate } from '../../model/clusters/maintenance';
import type { ClusterRecord } from '../../model/clusters/record';
import { lastReports, viewFromStoredReports } from '../../model/clusters/stored-reports';
import { ignoreDamage } from '../../model/fleet/damage';
import type { ClusterFacts } from '../../model/health/clusters';
import type { NodeFacts } from '../../model/health/nodes';
import type { ProxyFacts } from '../../model/health/proxies';
import type { ServerFacts } from '../../model/health/server';
import type { Watched } from '../../model/health/verdict';
import { waitingAmong } from '../../model/nodes/approval';
import { stateOfNode } from '../../model/nodes/contact';
import type { NodeRecord } from '../../model/nodes/record';
import type { ProxyRecord } from '../../model/proxies/record';
import { millisecondsOf } from '../../model/values/quantities';
import { Resuming } from '../fleet/resuming';
import type { ScheduledBackups } from '../fleet/scheduled-backups';
import { summariesOf, summaryOfProxy, validityOf } from '../fleet/summaries';
import type { Uplinks } from '../fleet/uplinks';
import type { Presence } from '../sites/presence';
import { STATE_NAME } from './state';

export interface FactSources {
  fleet: Fleet;
  uplinks: Uplinks;
  presence: Presence;
  backups: ScheduledBackups;
}

/**
 * Reads all that the health checks look at, from the store and without calling any site. Given a record, a method reads
 * only what concerns that one.
 */
export class FactFinder {
  private readonly fleet;
  private readonly read;
  private readonly resuming;

  constructor(private readonly sources: FactSources) {
    const { fleet } = sources;
    this.fleet = fleet;
    this.read = summariesOf(fleet);
    this.resuming = new Resuming(fleet);
  }

  async nodes(only?: NodeRecord): Promise<ByName<NodeFacts>> {
    const { read, fleet } = this;
    const { presence } = this.sources;
    const [records, contacts, settings, identities, notesOn, fallbacks, image] = await Promise.all([
      only ? new Map([[only.name, only]]) : read.nodes(),
      read.contacts(only?.name),
      read.settings(only?.name),
      read.identities(only?.name),
      this.notes('node', only?.name),
      this.sources.uplinks.problems('node', only?.name),
      fleet.images.find('node').catch(ignoreDamage),
    ]);
    const isRevoked = await fleet.revocations.recent();
    return described(records, (record, name) => {
      const { identity, joinedAt, join } = record;
      const ofThisHost = <Found extends { incarnation: string }>(all: ByName<Found>): Found | undefined =>
        all.get(name)?.incarnation === identity?.incarnation ? all.get(name) : undefined;
      const stored = ofThisHost(contacts);
      if (!stored) presence.askForReport({ kind: 'node', name });
      const contact = stored && presence.renewed({ kind: 'node', name }, stored);
      const revoked = identity && isRevoked({ kind: 'node', name, incarnation: identity.incarnation });
      const { labels = {}, bandwidth, window } = settings.get(name) ?? {};
      return {
        view: {
          name,
          state: revoked ? 'revoked' : stateOfNode(record, contact, Date.now()),
          joinedAt,
          lastContact: contact?.at,
          address: contact?.address,
          version: contact?.version,
          image: contact?.image,
          labels,
          bandwidth,
          window,
          failure: join.failure,
          operation: linkTo(join.operation),
        },
        contact,
        certificate: ofThisHost(identities)?.validity,
        currentImage: image?.reference,
        fallback: fallbacks.get(name),
        ...notesOn(name),
      };
    });
  }

  async proxies(only?: ProxyRecord): Promise<ByName<ProxyFacts>> {
    const { read, fleet } = this;
    const { presence } = this.sources;
    const summary = only && summaryOfProxy(only);
    const ofHosts = <Found>(all: (name?: string) => Promise<ByName<Found>>): Promise<ByName<Found>> =>
      summary && summary.view.node === undefined ? Promise.resolve(new Map()) : all(summary?.view.node);
    const [records, statuses, presented, contacts, settings, notesOn, fallbacks, image, newestBootFiles] =
      await Promise.all([
        only ? new Map([[only.fqdn, summary]]) : read.proxies(),
        read.statuses(only?.fqdn),
        read.presented(only?.fqdn),
        ofHosts(read.contacts),
        ofHosts(read.settings),
        this.notes('proxy', only?.fqdn),
        this.sources.uplinks.problems('proxy', only?.fqdn),
        fleet.images.find('proxy').catch(ignoreDamage),
        fleet.bootTrees.newest().catch(ignoreDamage),
      ]);
    const isRevoked = await fleet.revocations.recent();
    return described(records, ({ view, incarnation, certificate }, name) => {
      const { node = '' } = view;
      const contact = contacts.get(node);
      const status = statuses.get(name);
      if (!status) presence.askForReport({ kind: 'proxy', name });
      const hasWindow = settings.get(node)?.window !== undefined;
      return {
        // A proxy that its node does not have is pending, whatever the record says.
        view: contact?.missing?.some((fqdn) => fqdn === name) ? { ...view, state: 'pending' } : view,
        revoked: incarnation !== undefined && isRevoked({ kind: 'proxy', name, incarnation }),
        status: status && {
          ...status,
          reportedAt: status.lastContact,
          lastContact: presence.lastContact({ kind: 'proxy', name }, status.lastContact),
        },
        host: contact && {
          at: presence.lastContact({ kind: 'node', name: node }, contact.at),
          reportedAt: contact.at,
          seen: contact.proxies?.[name],
          hasWindow,
        },
        certificate: view.tls === 'none' ? undefined : (presented.get(name) ?? certificate),
        warnBefore: fleet.policy.warnBefore,
        currentImage: image?.reference,
        newestBootFiles,
        fallback: fallbacks.get(name),
        ...notesOn(name),
      };
    });
  }

  async clusters(only?: ClusterRecord): Promise<ByName<ClusterFacts>> {
    const [records, reports, backups, notesOn] = await Promise.all([
      only ? new Map([[only.name, only]]) : this.read.clusters(),
      this.read.reports(),
      this.read.clusterBackups(),
      this.notes('cluster', only?.name),
    ]);
    const newestBackups = new Map<string, number>();
    for (const [key, takenAt = 0] of backups) {
      const [cluster = ''] = key.split('/');
      newestBackups.set(cluster, Math.max(takenAt, newestBackups.get(cluster) ?? 0));
    }
    return described(records, (record, name) => {
      const heard = lastReports(record, reports);
      const current = heard.filter(({ member }) => member.state !== 'stale');
      return {
        view: viewFromStoredReports(record, reports, Date.now()),
        lastContact:
          heard.length > 0 ? new Date(Math.max(...heard.map(({ at }) => at))).toISOString() : undefined,
        certificate: soonestCertificate(current.map(({ report }) => report)),
        backups: {
          every: millisecondsOf(record.configuration.backup.every),
          dueFrom: newestBackups.get(name) ?? Math.min(...record.members.map(({ enrolledAt }) => enrolledAt)),
          any: newestBackups.has(name),
        },
        ...notesOn(name),
      };
    });
  }

  async server(): Promise<ServerFacts> {
    const { fleet } = this;
    const [hold, backup, certificate, schedule, nodes, watcher, notesOn] = await Promise.all([
      this.resuming.progress(),
      lastBackupIn(fleet.store).catch(ignoreDamage),
      fleet.serverCertificates
        .get('gateway')
        .then((own) => own && validityOf(own.certificate))
        .catch(ignoreDamage),
      this.sources.backups.facts(),
      this.read.nodes(),
      this.read.watcher(),
      this.notes('gateway'),
    ]);
    const { subjects, webhookFailure } = watcher.get(STATE_NAME) ?? {};
    return {
      ...subjects?.get('server/server'),
      hold,
      schedule,
      lastBackup: backup?.at,
      firstJoin: [...nodes.values()].flatMap((node) => node?.joinedAt ?? []).sort()[0],
      certificate,
      renewalFailed: notesOn('gateway').renewalFailed,
      webhookFailure,
      waitingSince: await this.waitingSince(nodes),
    };
  }

  private async waitingSince(nodes: ByName<unknown>): Promise<string[]> {
    const invitations = [...(await this.read.invitations()).values()].filter((each) => each !== undefined);
    const hosts = invitations.length > 0 ? await this.fleet.invitations.allHosts('recent') : [];
    return waitingAmong(hosts, invitations, nodes)
      .map(({ host }) => host.askedAt)
      .sort();
  }

  /** What the renewals and the health watcher have noted of each subject of a kind, or of `only` one. */
  private async notes(
    role: Role,
    only?: string,
  ): Promise<(name: string) => Watched & { renewalFailed: boolean }> {
    const [failures, watcher] = await Promise.all([
      this.read.renewalFailures(only && pathOf({ role, name: only })),
      this.read.watcher(),
    ]);
    return (name) => ({
      ...watcher.get(STATE_NAME)?.subjects.get(`${role}/${name}`),
      renewalFailed: failures.get(pathOf({ role, name })) ?? false,
    });
  }
}

function described<Summary, Facts>(
  summaries: ByName<Summary>,
  describe: (summary: Summary, name: string) => Facts,
): ByName<Facts> {
  const all = new Map<string, Facts | undefined>();
  for (const [name, summary] of summaries) all.set(name, summary && describe(summary, name));
  return all;
}
