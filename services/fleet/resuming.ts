import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Fleet } from '../../adapters/store/fleet';
import { sourceOf } from '../../adapters/store/listing';
import { describeHold, nodesNeeded, type HoldView, type Resumption } from '../../model/fleet/restore';
import { countOf, formatTime } from '../../model/values/text';

/** Manages the hold after a restore: it begins, nodes upload their revocation lists, and it ends. */
export class Resuming {
  private readonly nodes;
  private readonly contacts;

  constructor(private readonly fleet: Fleet) {
    const { listings, nodes, contacts } = fleet;
    this.nodes = listings.of(
      'hold',
      sourceOf(nodes, ({ identity }) => identity?.incarnation),
    );
    this.contacts = listings.of(
      'hold',
      sourceOf(contacts, ({ heardDuring }) => heardDuring),
    );
  }

  /** Also revokes the local API tokens, because the servers that the backup came from may be in other hands. */
  async beginHold(backupTakenAt: string): Promise<void> {
    await this.fleet.hold.begin({ id: randomBytes(8).toString('hex'), backupTakenAt });
    await this.fleet.apiTokens.revokeAll('local');
    // A logout records no revocation, so the backup may have a sign-in that has ended.
    await this.fleet.apiTokens.deleteSignIns('all');
    await auditAsServer(this.fleet, 'Restore the fleet', `from the backup of ${formatTime(backupTakenAt)}`);
  }

  /** Gives nothing if there is no hold. */
  async progress(): Promise<HoldView | undefined> {
    const hold = await this.fleet.hold.current();
    if (!hold) return undefined;
    const [nodes, contacts] = await Promise.all([this.nodes.read('recent'), this.contacts.read('recent')]);
    const isRevoked = await this.fleet.revocations.recent();
    const trusted = [...nodes].flatMap(([name, incarnation]) =>
      incarnation === undefined || isRevoked({ kind: 'node', name, incarnation }) ? [] : [name],
    );
    return { nodes: trusted.length, heard: trusted.filter((name) => contacts.get(name) === hold.id).length };
  }

  async mergeList(node: string, sealed: string): Promise<void> {
    const added = await this.fleet.revocationLists.merge(sealed);
    if (added.length > 0)
      await auditAsServer(
        this.fleet,
        'Recover revocations',
        `${countOf(added.length, 'revocation')} from the list of ${node}`,
      );
  }

  async resumeIfDue(): Promise<void> {
    const progress = await this.progress();
    if (!progress || progress.heard < nodesNeeded(progress.nodes) || !(await this.fleet.hold.current()))
      return;
    await this.fleet.hold.end();
    await auditAsServer(this.fleet, 'End the hold after a restore', describeHold(progress));
  }

  async resumeNow(): Promise<Resumption> {
    const [hold, progress] = await Promise.all([this.fleet.hold.current(), this.progress()]);
    if (!hold || !progress) return { resumed: false, warnings: [] };
    await this.fleet.hold.end();
    const taken = hold.backupTakenAt === undefined ? 'the backup' : formatTime(hold.backupTakenAt);
    const warning =
      `${describeHold(progress)}. A host or a token that was revoked after ${taken} ` +
      'may work again until a node that knows of it checks in. Revoke it anew.';
    return { resumed: true, warnings: [warning] };
  }
}

/** For what the server or a command on its machine does, with no request to the API. */
export function auditAsServer({ audit }: Fleet, action: string, request: string): Promise<void> {
  const entry = { at: new Date().toISOString(), token: '(server)', address: hostname(), action, request };
  return audit.write(randomBytes(4).toString('hex'), entry);
}
