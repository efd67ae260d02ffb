import { linkSync, rmSync } from 'node:fs';
import { discard } from '../../adapters/system/http-client';
import { imageLinkIn, type ImageLink } from '../../model/boot/saltboot';
import { BeachheadError } from '../../model/errors';
import { dateToShow } from '../../model/proxies/cache/freshness';
import type { Form, NeededFile } from '../../model/proxies/cache/needed-files';
import { isBootFile, isInChannel, kindOf, wantedBy, type Headers } from '../../model/proxies/cache/requests';
import type { Cache } from './cache';
import { digestOf } from './digests';
import type { ImageLinks } from './image-links';
import { fileOf, type Entry, type Store } from './store';
import { WrongChecksum, type Background } from './transfer';
import { NotTheFile } from './upstream';

const WARMING = { 'user-agent': 'beachhead-warming' };

export type Finding =
  | { state: 'held'; form: Form; entry: Entry }
  /** Not fetched yet. */
  | { state: 'missing'; form: Form }
  /** The parent sent something other than what the repository lists. */
  | { state: 'wrong'; form: Form; entry: Entry }
  /** The parent has it in no form. */
  | { state: 'absent'; refusal?: Refusal }
  | { state: 'failed'; reason: string };

/** A part of an image, which the registry mirror looks for. With `HEAD` it gives nothing for one that is missing. */
export interface ImagePart extends NeededFile {
  forms: [Form];
  find: (method: 'GET' | 'HEAD') => Promise<Entry | undefined>;
}

export class Refusal extends BeachheadError {
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super('ParentRefused', message);
  }
}

/** The parent has the file, so clients must not be told that it is absent. */
export class NotKept extends Refusal {}

/** The cache as one warming uses it: with the job's token and pace, and a record of all that the result rests on. */
export class WarmFiles {
  /** Each entry as it was when it was found, 404s included. */
  readonly used = new Map<string, Entry>();

  constructor(
    private readonly parts: { cache: Cache; store: Store; imageLinks: ImageLinks },
    private readonly token: string | undefined,
    private readonly background: Background,
  ) {}

  /** Finds out what is there, and downloads nothing. */
  inspect(needed: NeededFile): Promise<Finding> {
    return this.find(needed, 'HEAD');
  }

  fetch(needed: NeededFile): Promise<Finding> {
    return this.find(needed, 'GET');
  }

  /** Fetches a file that no index describes. Returns undefined if the parent does not have it. */
  async obtain(path: string): Promise<Entry | undefined> {
    const found = await this.ask(path, 'GET');
    this.use(path);
    return typeof found === 'object' ? found : undefined;
  }

  /** A boot file as the parent has it now, if it does. A Saltboot address gives the image to which it redirects. */
  async describe(address: string): Promise<Form | undefined> {
    const [written = '', query] = address.split('?');
    const link = query === undefined ? undefined : imageLinkIn('GET', `${spellingOf(written)}?${query}`);
    const path = link ? await this.follow(link) : address;
    const found = path === undefined ? undefined : await this.ask(path, 'HEAD');
    if (path === undefined || found === undefined) return undefined;
    const size = typeof found === 'number' ? found : found.version.size;
    return { location: path, paths: [path], size: size ?? 0 };
  }

  /** Whether the cache or the parent has a file of this size, or of any if it is 0. */
  async exists(path: string, size: number): Promise<boolean> {
    const held = this.parts.store.get(path);
    if (held?.state === 'whole' && held.version.size === size) return true;
    const found = await this.ask(path, 'HEAD').catch(asRefusal);
    if (found === undefined || found instanceof Refusal) return false;
    const stated = typeof found === 'number' ? found : found.version.size;
    return !size || !stated || stated === size;
  }

  /** Some servers answer a missing file with 403, 401 or a page. In an outage, clients need a 404 to go on. */
  rememberAbsent(path: string): void {
    const { store } = this.parts;
    const entry = store.get(path);
    const now = Date.now();
    if (entry?.state === 'absent') store.update(entry, { checkedAt: now });
    else if (!entry)
      store.create({ path, state: 'absent', version: {}, date: now, restricted: false, checkedAt: now });
    this.use(path);
  }

  /** What has been evicted or replaced since it was found. */
  lost(): Entry[] {
    return [...this.used.values()].filter(({ path, state, changedAt }) => {
      const now = this.parts.store.get(path);
      return now?.state !== state || now.changedAt !== changedAt;
    });
  }

  private async follow(link: ImageLink): Promise<string | undefined> {
    const found = await this.parts.imageLinks.ask(link, WARMING).catch(refusedFor(link.target));
    this.use(link.key);
    if (typeof found === 'string') return decodeURIComponent(found);
    discard(found);
    if (found.statusCode === 404) return undefined;
    throw new Refusal(`The parent answers ${found.statusCode} for ${link.target}.`, found.statusCode);
  }

  private async findPart({ forms: [form], find }: ImagePart, method: 'GET' | 'HEAD'): Promise<Finding> {
    const entry = await find(method);
    if (!entry) return { state: 'missing', form };
    this.use(entry.path);
    return { state: 'held', form, entry };
  }

  private async find(needed: NeededFile | ImagePart, method: 'GET' | 'HEAD'): Promise<Finding> {
    if ('find' in needed) return this.findPart(needed, method);
    let refusal: Refusal | undefined;
    for (const form of needed.forms) {
      for (const [index, path] of form.paths.entries()) {
        const found = await this.findAt(path, form, method).catch(asRefusal);
        if (found instanceof Refusal) {
          if (found instanceof NotKept) throw found;
          refusal ??= found;
          if (found.status && kindOf(path) !== 'package') this.rememberAbsent(path);
          continue;
        }
        if (found.state === 'held' || found.state === 'absent') this.use(path);
        if (found.state === 'held')
          for (const other of form.paths.slice(index + 1)) await this.copy(found.entry, other, form);
        if (found.state !== 'absent') return found;
      }
    }
    return { state: 'absent', refusal };
  }

  private async findAt(path: string, form: Form, method: 'GET' | 'HEAD'): Promise<Finding> {
    const { store } = this.parts;
    const held = await this.current(path, form);
    if (held) return { state: 'held', form, entry: held };
    const before = store.get(path);
    // Asking about each of a repository's packages would take hours on a slow link.
    if (method === 'HEAD' && kindOf(path) === 'package' && before?.state !== 'whole')
      return before ? { state: 'absent' } : { state: 'missing', form };
    // The parent's date and size may be the same as those of the wrong content.
    if (method === 'GET' && before?.state === 'whole' && !(await matches(before, form))) store.remove(before);

    const entry = await this.ask(path, method);
    if (entry === undefined) return { state: 'absent' };
    if (typeof entry === 'number') return { state: 'missing', form };
    if (await matches(entry, form)) return { state: 'held', form, entry };
    return method === 'GET' ? { state: 'wrong', form, entry } : { state: 'missing', form };
  }

  /** The cached file, if the index that was just read proves it current. That costs the link nothing. */
  private async current(path: string, form: Form): Promise<Entry | undefined> {
    const { store } = this.parts;
    const entry = store.get(path);
    if (entry?.state !== 'whole' || !(await matches(entry, form))) return undefined;
    if (!form.checksum && (kindOf(path) !== 'package' || entry.doubted)) return undefined;
    // Outside a channel, a login opens only those files for which the parent has lately accepted it.
    if (entry.restricted && !isInChannel(path) && (await this.ask(path, 'HEAD')) === undefined)
      return undefined;
    if (entry.doubted || kindOf(path) !== 'package')
      store.update(entry, { checkedAt: Date.now(), doubted: false });
    return store.holds(entry) ? entry : undefined;
  }

  /** Serves one download at a second path, if the parent has that path too. */
  private async copy(source: Entry, path: string, form: Form): Promise<void> {
    const { store } = this.parts;
    const known = kindOf(path) === 'package' && store.get(path)?.state === 'absent';
    const lacking = !known && !(await this.current(path, form).catch(asRefusal));
    const found = lacking ? await this.ask(path, 'HEAD').catch(asRefusal) : undefined;
    if (found !== undefined && !(found instanceof Refusal) && store.holds(source)) {
      const { version, type, restricted, checkedAt } = source;
      const alike = { version, form: source.form, type, restricted, checkedAt };
      const before = store.get(path);
      const date = Math.max(source.date, dateToShow(version, before?.date, Date.now()));
      const entry = store.create({ ...alike, path, state: 'partial', date });
      if (!entry || !store.holds(source)) throw noRoomFor(path);
      rmSync(fileOf(entry));
      linkSync(fileOf(source), fileOf(entry));
      // The two are one file on disk, with one date.
      store.update(source, { date });
      store.complete(entry, {});
    }
    this.use(path);
  }

  /** The entry if the cache has the parent's version, or else the size that a HEAD states (0 for none). Nothing for 404. */
  private async ask(path: string, method: 'GET' | 'HEAD'): Promise<Entry | number | undefined> {
    const wanted = wantedBy('GET', ...this.withToken(spellingOf(path)));
    if (!wanted) throw new Refusal(`${path} is not a path that the proxy caches.`);
    const request = { ...wanted, headers: WARMING, background: this.background };
    const answer = await this.parts.cache.answer(request, method === 'HEAD').catch(refusedFor(path));
    if (answer.from !== 'parent') return answer.from === 'store' ? answer.entry : answer.transfer.entry;

    discard(answer.reply);
    const { statusCode, headers } = answer.reply;
    if (statusCode === 404) return undefined;
    if (statusCode === 200 && method === 'HEAD') return Number(headers['content-length']) || 0;
    if (statusCode === 200) throw noRoomFor(path);
    const hint = [401, 403].includes(statusCode) ? ', so a valid --token-secret is needed,' : '';
    throw new Refusal(`The parent answers ${statusCode}${hint} for ${path}.`, statusCode);
  }

  private withToken(spelling: string): [target: string, headers: Headers] {
    const { token } = this;
    // A boot file that was fetched with a token would be kept from machines, which have none.
    if (token === undefined || isBootFile(spelling)) return [spelling, {}];
    if (isInChannel(spelling) || !token.includes(':'))
      return [`${spelling}?${encodeURIComponent(token)}`, {}];
    return [spelling, { authorization: `Basic ${Buffer.from(token).toString('base64')}` }];
  }

  /** What is there already must not be evicted to make room for the rest. */
  private use(path: string): void {
    const entry = this.parts.store.get(path);
    this.parts.store.touch(path);
    if (entry) this.used.set(path, { ...entry });
    else this.used.delete(path);
  }
}

function spellingOf(path: string): string {
  return path.split('/').map(encodeURIComponent).join('/');
}

/** To clients these are outages. A warming would retry them until its time ran out, and never name the file. */
function refusedFor(path: string): (error: unknown) => never {
  return (error) => {
    if (error instanceof WrongChecksum) throw new NotKept(describeMismatch(path));
    throw error instanceof NotTheFile ? new Refusal(`Cannot fetch ${path}. ${error.message}`, 200) : error;
  };
}

async function matches(entry: Entry, { size, checksum }: Form): Promise<boolean> {
  if (size !== 0 && entry.version.size !== size) return false;
  return !checksum || (await digestOf(entry, checksum.algorithm)) === checksum.hex;
}

function noRoomFor(path: string): NotKept {
  return new NotKept(
    `There is no room in the cache or on its disk for ${path}, or the parent does not let it be cached.`,
  );
}

function describeMismatch(path: string): string {
  return `${path} does not have the size or the checksum that its repository states.`;
}

/** For `catch`. An unreachable parent is still thrown, for the workflow to retry. */
export function asRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  throw error;
}

export function describeFailure({ forms }: NeededFile, finding: Finding): string {
  if (finding.state === 'failed') return finding.reason;
  if (finding.state === 'wrong') return describeMismatch(finding.entry.path);
  const refusal = finding.state === 'absent' ? finding.refusal : undefined;
  return refusal?.message ?? `The parent lacks ${forms[0]?.paths.at(-1) ?? ''}.`;
}
