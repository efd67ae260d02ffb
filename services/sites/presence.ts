import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { mapConcurrently } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import { Listing, sourceOf } from '../../adapters/store/listing';
import { FRESH_FOR } from '../../adapters/store/recent';
import { serverNotesIn, type PeerAddress, type ServerNote } from '../../adapters/store/server-notes';
import { TELL_PEERS_FOR } from '../../adapters/store/watched-store';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { messageOf } from '../../model/errors';
import { BEAT_EVERY, SILENT_AFTER } from '../../model/sites/standby';
import { idOf, type Subject } from '../../model/values/names';
import { DAY, MINUTE, SECOND } from '../../model/values/quantities';
import { StandbyConnections } from './standby';

const ALIVE_EVERY = 20 * SECOND;
/** While other servers run, this is how long their wake-ups take. */
const LOOK_EVERY_AMONG_PEERS = SECOND / 2;
/** A site's last contact then goes back to its last check-in, which is a few hours earlier. */
const KEEP_NOTES_FOR = 7 * DAY;
const SWEEP_EVERY = 30 * SECOND;
/** Their changes would make the notes large, or endless. */
const NEVER_LISTED = /^(?:servers|boot)\//;

type Site = Pick<Subject, 'kind'> & { name: string };

/** When each site was last heard, and how to wake it, whichever server it is connected to. */
export class Presence {
  readonly standby = new StandbyConnections();
  readonly id = randomBytes(8).toString('hex');
  private readonly notes;
  private readonly listing;
  private found: ReadonlyMap<string, Note | undefined> = new Map();
  private peers: { id: string; aliveAt: number; peer?: PeerAddress; sites: Note | undefined }[] = [];
  private written = { aliveAt: -Infinity, changes: 0, lastChange: 0 };
  private readAt = performance.now();
  private revoked: ReadonlySet<string> | undefined;

  constructor(
    private readonly fleet: Fleet,
    private readonly log: Log,
    private readonly address?: PeerAddress,
  ) {
    this.notes = serverNotesIn(fleet.store);
    this.listing = new Listing(fleet.store, {
      ...sourceOf(this.notes, noteOf),
      omits: (key): boolean => key.endsWith(`/${this.id}`),
    });
  }

  /** Has a site poll. If the word is lost, `run` finds the steps that still wait for it. */
  wake(site: string): void {
    this.standby.wake(site);
    this.tellPeers(`wake-ups/${site}`);
  }

  /** Moves a stored check-in's time on to when the site last said that it is still true. */
  renewed<Report extends { at: string }>(site: Site, report: Report): Report {
    return { ...report, at: this.lastContact(site, report.at) };
  }

  hasLivePeers(): boolean {
    return this.peers.some(isLive);
  }

  lastContact(site: Site, checkedInAt: string): string {
    const heard = this.lastHeard(site);
    return heard > Date.parse(checkedInAt) ? new Date(heard).toISOString() : checkedInAt;
  }

  /** For a site whose check-in is damaged or gone. It has no news, so for hours it would seem to be offline. */
  askForReport(site: Site): void {
    if (Date.now() - this.lastHeard(site) >= SILENT_AFTER) return;
    // Not a wake-up: a restored store may lack the whole fleet's check-ins, and Temporal cannot take all their polls.
    this.standby.askForCheckIn(idOf(site));
    const note = `check-ins/${idOf(site)}`;
    if (!this.found.has(note)) this.tellPeers(note);
  }

  /** The other servers that are running, by their ids. */
  peerAddresses(): Map<string, PeerAddress> {
    return new Map(this.peers.filter(isLive).flatMap(({ id, peer }) => (peer ? [[id, peer]] : [])));
  }

  /** Call it before the gateway listens, so that other servers know of this one when the first site arrives. */
  async look(): Promise<void> {
    this.standby.dropSilent();
    await this.writeOwn();
    await this.tellChanges();
    await Promise.all([this.readOthers(), this.followRevocations()]);
  }

  /** `awaited` lists the sites that steps are waiting for, whose wake-ups were lost or found them offline. */
  async run(awaited: () => Promise<string[]>, stop: AbortSignal): Promise<void> {
    const repeat = async (what: string, task: () => Promise<void>, interval: () => number): Promise<void> => {
      for (let failing = false; !stop.aborted;) {
        try {
          await task();
          failing = false;
        } catch (error) {
          if (!failing) this.log.warn(`Cannot ${what}: ${messageOf(error)}`);
          failing = true;
        }
        await pause(interval(), stop);
      }
    };
    const sweep = async (): Promise<void> => {
      for (const site of await awaited()) this.standby.wake(site);
    };
    await Promise.all([
      repeat('follow the other servers', this.look.bind(this), () =>
        this.hasLivePeers() ? LOOK_EVERY_AMONG_PEERS : FRESH_FOR,
      ),
      repeat('find the steps that wait for sites', sweep, () => SWEEP_EVERY),
    ]);
  }

  private lastHeard(site: Site): number {
    const id = idOf(site);
    const byPeers = this.peers.map(({ aliveAt, sites }) =>
      sites?.connected.has(id) ? aliveAt - BEAT_EVERY : (sites?.left[id] ?? 0),
    );
    return Math.max(this.standby.lastHeard(id) ?? 0, ...byPeers);
  }

  /** Even if this server has a connection of the site in question, it may be a dead one. */
  private tellPeers(key: string): void {
    if (this.hasLivePeers()) this.notes.put(key, { format: 1, at: Date.now() }).catch(() => undefined);
  }

  private async writeOwn(): Promise<void> {
    const { id, notes, standby, written } = this;
    const { changes } = standby;
    // Sites first, or a site that has left would seem to have been heard at the new time.
    if (changes !== written.changes)
      await notes.put(`sites/${id}`, { format: 1, at: Date.now(), ...standby.presence() });
    written.changes = changes;
    if (performance.now() - written.aliveAt < ALIVE_EVERY) return;
    await notes.put(`alive/${id}`, { format: 1, at: Date.now(), peer: this.address });
    written.aliveAt = performance.now();
  }

  private async tellChanges(): Promise<void> {
    if (!this.hasLivePeers()) return;
    const changed = this.fleet.store.ownChanges().filter(([key]) => !NEVER_LISTED.test(key));
    const [[, newest] = ['', 0]] = changed;
    if (newest <= this.written.lastChange) return;
    await this.notes.put(`changes/${this.id}`, {
      format: 1,
      at: Date.now(),
      changed: Object.fromEntries(changed),
    });
    this.written.lastChange = newest;
  }

  private async readOthers(): Promise<void> {
    const before = this.found;
    const found = await this.listing.read('exact');
    this.found = found;
    const named = (folder: string): [string, Note | undefined][] =>
      [...found].flatMap(([key, note]) => (key.startsWith(folder) ? [[key.slice(folder.length), note]] : []));
    this.peers = named('alive/').map(([id, note]) => ({
      id,
      aliveAt: note?.at ?? 0,
      peer: note?.peer,
      sites: found.get(`sites/${id}`),
    }));
    const newIn = (folder: string): string[] =>
      named(folder).flatMap(([site, note]) => (note === before.get(folder + site) ? [] : [site]));
    for (const site of newIn('wake-ups/')) this.standby.wake(site);
    for (const site of newIn('check-ins/')) this.standby.askForCheckIn(site);

    const { store } = this.fleet;
    if (this.hasLivePeers() && performance.now() - this.readAt > TELL_PEERS_FOR / 2) store.forgetFolders();
    this.readAt = performance.now();
    for (const [id, note] of named('changes/')) {
      const earlier = before.get(`changes/${id}`);
      if (note === earlier) continue;
      for (const [key, serial] of Object.entries(note?.changed ?? {}))
        if (earlier?.changed[key] !== serial) store.noteChange(key);
    }

    const isOlder = (key: string, age: number): boolean => Date.now() - (found.get(key)?.at ?? 0) > age;
    const expired = [...found.keys()].filter((key) =>
      /^(?:wake-ups|check-ins)\//.test(key)
        ? isOlder(key, SILENT_AFTER)
        : isOlder(key, KEEP_NOTES_FOR) && isOlder(key.replace(/^\w+/, 'alive'), KEEP_NOTES_FOR),
    );
    await mapConcurrently(expired, (key) => this.notes.delete(key));
  }

  private async followRevocations(): Promise<void> {
    const { revocations } = this.fleet;
    const before = this.revoked;
    const names = await revocations.names();
    this.revoked = names;
    if (before && !isDeepStrictEqual(before, names)) this.standby.noteRevocations(await revocations.recent());
  }
}

interface Note {
  at: number;
  peer?: PeerAddress;
  connected: ReadonlySet<string>;
  left: Partial<Record<string, number>>;
  changed: Partial<Record<string, number>>;
}

function isLive({ aliveAt }: { aliveAt: number }): boolean {
  return Date.now() - aliveAt < MINUTE;
}

function noteOf({ at, peer, connected, left = {}, changed = {} }: ServerNote): Note {
  return { at, peer, connected: new Set(connected), left, changed };
}
