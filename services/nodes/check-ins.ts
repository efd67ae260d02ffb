import { LRUCache } from 'lru-cache';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { mapConcurrently } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import type { Identity } from '../../model/certificates/identity';
import { hasCode } from '../../model/errors';
import {
  placementOf,
  type CheckInReply,
  type CheckInRequest,
  type FoundProxy,
  type Placement,
  type RecordCopy,
} from '../../model/nodes/check-in';
import { watchedProxies, type NodeContact } from '../../model/nodes/contact';
import type { Repair } from '../../model/nodes/observations';
import { revisionsOf, revisionsOn, type Revision } from '../../model/proxies/record';
import type { Fqdn, NodeName } from '../../model/values/names';
import { DAY } from '../../model/values/quantities';
import { Resuming } from '../fleet/resuming';
import { EventLog } from '../health/event-log';
import { RecordCopies } from '../proxies/record-copies';

const OLDEST_REPAIR = 365 * DAY;

interface Finding {
  fqdn: Fqdn;
  placement: Placement;
  copy?: RecordCopy;
}

/** How a node's engine differed from the records at its last check-in. */
interface Differences {
  reported: string;
  missing: Fqdn[];
  unknown: Fqdn[];
}

/**
 * Handles a node's check-in: compares its proxies with the records, notes the differences, and tells the node what to
 * remove and which record copies to keep.
 */
export class CheckIns {
  private readonly copies: RecordCopies;
  private readonly resuming: Resuming;
  private readonly last = new LRUCache<string, Differences>({ max: 50_000 });
  private readonly events: EventLog;
  /** Without a limit, a stolen node could fill the store with events. */
  private readonly repairLimit = new RateLimiterMemory({ points: 120, duration: 3600 });

  constructor(private readonly fleet: Fleet) {
    this.events = new EventLog(fleet.store);
    this.copies = new RecordCopies(fleet);
    this.resuming = new Resuming(fleet);
  }

  async take(
    { name, incarnation }: Identity,
    address: string,
    report: CheckInRequest,
  ): Promise<CheckInReply> {
    const { fleet } = this;
    const node = name as NodeName;
    const { version, image, time, proxies, engineHangs, revocationList: held } = report;
    // Before any read: a slow store would make the node's clock seem to be behind until its next check-in, hours later.
    const clockOffset = time && time - Date.now();
    const hold = await fleet.hold.current();
    const upload = await this.wantsListOf(report);
    const keepsCopies = held !== undefined && !hold;
    const findings = await mapConcurrently(proxies, (found) => this.judge(node, found, keepsCopies));
    const before = await fleet.contacts.get(name);
    // A node whose engine hangs cannot list its proxies or name its image, so keep the values from its last check-in.
    const missing = engineHangs
      ? (before?.missing ?? [])
      : await this.noteDifferences(node, proxies, findings);
    const heardDuring = held && !upload ? hold?.id : undefined;
    const at = new Date().toISOString();
    // A node may speak only of its own proxies.
    const own = proxies.filter((_, index) => findings[index]?.placement === 'here');
    await this.noteRepairs(node, own, report.repairs, before);
    await fleet.contacts.put(name, {
      format: 1,
      incarnation,
      at,
      address,
      version,
      image: image ?? (engineHangs ? before?.image : undefined),
      engineHangs,
      proxies: watchedProxies(own, before, at),
      disk: report.disk,
      access: report.access,
      repairs: report.repairs?.map(({ id }) => id),
      clockOffset,
      missing: missing.length > 0 ? missing : undefined,
      heardDuring,
    });
    if (heardDuring !== undefined) await this.resuming.resumeIfDue();
    // The node's list has revocations that the store lacks. Tell the node nothing until they are merged: they may show
    // that this node was stolen, or that a record is out of date.
    if (upload) return { placements: {}, revocationList: 'upload' };
    if (hold) return { placements: {} };

    const outdated = held === null || (held && (await fleet.revocationLists.supersedes(held)));
    const withdrawn = findings.filter(({ placement }) => placement === 'withdrawn');
    const copies = findings.flatMap(({ fqdn, copy }) => (copy ? [[fqdn, copy] as const] : []));
    return {
      placements: Object.fromEntries(withdrawn.map(({ fqdn, placement }) => [fqdn, placement])),
      copies: copies.length > 0 ? Object.fromEntries(copies) : undefined,
      revocationList: outdated ? 'download' : undefined,
    };
  }

  async wantsListOf({ revocationList: held }: CheckInRequest): Promise<boolean> {
    return held ? !(await this.fleet.revocationLists.includes(held)) : false;
  }

  private async noteRepairs(
    node: NodeName,
    own: FoundProxy[],
    repairs: Repair[] = [],
    before?: NodeContact,
  ): Promise<void> {
    const news = repairs.filter(
      ({ id, fqdn }) =>
        !before?.repairs?.includes(id) && (fqdn === undefined || own.some((each) => each.fqdn === fqdn)),
    );
    if (news.length === 0 || !(await this.repairLimit.consume(node).catch(() => undefined))) return;
    await this.events.add(
      news.map(({ fqdn, age, message }) => ({
        at: new Date(Date.now() - Math.min(age, OLDEST_REPAIR)).toISOString(),
        type: 'repaired',
        kind: fqdn === undefined ? 'node' : 'proxy',
        name: fqdn ?? node,
        message,
      })),
    );
  }

  private async judge(node: NodeName, found: FoundProxy, keepsCopies: boolean): Promise<Finding> {
    const { fleet } = this;
    const { fqdn, incarnations } = found;
    try {
      const record = await fleet.proxies.get(fqdn);
      const own = revisionsOn(node, record);
      const facts = await mapConcurrently(incarnations, async (incarnation) => ({
        incarnation,
        assigned: own.some((each) => each.incarnation === incarnation),
        retired:
          !revisionsOf(record).some((each) => each.incarnation === incarnation) &&
          (await fleet.revocations.wasRevokedHere({ kind: 'proxy', name: fqdn, incarnation })),
      }));
      const placement = placementOf(facts, own.length > 0);
      if (placement === 'unknown') {
        const incarnation = facts.find(({ assigned, retired }) => !assigned && !retired)?.incarnation;
        // If this incarnation is on record for another node, the host has joined again under a new name.
        const moved = revisionsOf(record).some((each) => each.incarnation === incarnation);
        const hasCopy = found.copy !== undefined && !moved;
        await fleet.unknown.note({ kind: 'proxy', name: fqdn, incarnation, node, hasCopy });
      }
      const running = own.findLast(
        (each): each is Revision => each.tarball !== undefined && incarnations.includes(each.incarnation),
      );
      const copying = keepsCopies && placement === 'here' && running;
      return {
        fqdn,
        placement,
        copy: copying ? await this.copies.make(fqdn, running, found.copy) : undefined,
      };
    } catch (error) {
      // A damaged record or a lost secret must not keep the node from checking in.
      if (!hasCode(error, 'Corrupt', 'InvalidInput')) throw error;
      return { fqdn, placement: 'here' };
    }
  }

  /** Returns the proxies that are on record as running there, and that the node does not have. */
  private async noteDifferences(node: NodeName, proxies: FoundProxy[], findings: Finding[]): Promise<Fqdn[]> {
    const before = this.last.get(node);
    const names = proxies.map(({ fqdn }) => fqdn).sort();
    const unknown = findings.filter(({ placement }) => placement === 'unknown').map(({ fqdn }) => fqdn);
    for (const name of before?.unknown ?? [])
      if (!unknown.includes(name)) await this.fleet.unknown.delete({ kind: 'proxy', name });
    // Finding a node's proxies lists every proxy, which is too costly for each check-in. Skip it if nothing changed.
    const asBefore = before?.reported === names.join() && before.missing.length === 0;
    const expected = asBefore ? [] : await this.fleet.proxiesDeployedOn(node);
    const missing = expected.filter((fqdn) => !names.includes(fqdn));
    this.last.set(node, { reported: names.join(), missing, unknown });
    return missing;
  }
}
