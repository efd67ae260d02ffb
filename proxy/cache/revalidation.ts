/** Finds out whether the parent still has the version that the cache holds, and would give it to this client. */
import { createHash } from 'node:crypto';
import { discard } from '../../adapters/system/http-client';
import { isGiven, isSuspect } from '../../model/proxies/cache/content';
import {
  checksumIn,
  compareVersions,
  conditionsFor,
  hasValidator,
  SMALL_FILE,
  versionIn,
} from '../../model/proxies/cache/freshness';
import { isBootFile, single, type Headers, type Wanted } from '../../model/proxies/cache/requests';
import type { FileReply } from './bodies';
import { digestOf } from './digests';
import { Unreachable } from './parent';
import type { Entry } from './store';
import { NotTheFile, type CacheRequest, type Upstream } from './upstream';

/** One of several back ends may lag. So an answer that goes back in time is believed only when it has come this often. */
const TRIES = 3;

export interface Question {
  held?: Entry;
  /** The headers for resuming a partial file, which are sent in place of conditions. */
  resume?: Headers;
  /** Whether an index says that the file exists. */
  isListed?: () => Promise<boolean>;
}

export class Revalidation {
  constructor(private readonly upstream: Upstream) {}

  /**
   * Gives the reply only if it describes a file. Many servers and filters answer HEAD wrongly, so no other answer counts
   * until a GET has given it.
   */
  async byHead(request: CacheRequest): Promise<FileReply | undefined> {
    try {
      const reply = await this.upstream.head(request);
      discard(reply);
      const isPage =
        single(reply.headers['content-type'])?.startsWith('text/html') && request.kind !== 'other';
      const isFile = reply.statusCode === 200 && !isPage && !isSuspect(reply.form);
      return isFile && (checksumIn(reply.headers) ?? hasValidator(versionIn(reply.headers)))
        ? reply
        : undefined;
    } catch (error) {
      // After a timeout, a GET would only wait as long again.
      if (error instanceof Unreachable && error.status === 502) return undefined;
      throw error;
    }
  }

  async byGet(request: CacheRequest, question: Question): Promise<FileReply | 'unchanged'> {
    const { held, isListed } = question;
    for (let tries = 1; ; tries++) {
      const reply = await this.askOnce(request, question);
      if (reply === 'unchanged' || tries === TRIES) return reply;
      const goesBack =
        reply.statusCode === 404
          ? (held ?? (await isListed?.()))
          : (versionIn(reply.headers).modified ?? Infinity) < (held?.version.modified ?? 0) && reply.form;
      if (!goesBack) return reply;
      discard(reply);
    }
  }

  /** Whether the parent is seen to have other content now. It stores nothing, and an outage or a refusal is a no. */
  async hasChanged(request: CacheRequest, held: Entry): Promise<boolean> {
    try {
      const reply = await this.byGet(request, { held });
      if (reply === 'unchanged') return false;
      if (reply.statusCode !== 200) {
        discard(reply);
        return reply.statusCode === 404;
      }
      const hash = createHash('sha256');
      for await (const chunk of reply.body) hash.update(chunk as Buffer);
      return hash.digest('hex') !== (await digestOf(held, 'sha256'));
    } catch {
      return false;
    }
  }

  private async askOnce(request: CacheRequest, { held, resume }: Question): Promise<FileReply | 'unchanged'> {
    const conditional = held && !resume && !isUnsure(held, request);
    let reply = await this.upstream.get(request, conditional ? conditionsFor(held.version) : resume);
    if (conditional && reply.statusCode === 304) {
      discard(reply);
      const stated = { ...versionIn(reply.headers), size: undefined };
      const isExact = held.version.etag !== undefined || compareVersions(held.version, stated) === 'same';
      if (isExact || (request.kind === 'package' && !hasValidator(stated))) return 'unchanged';
      // A file that was rolled back is "not modified since" too. Only its date tells, and that comes with any part.
      const part = await this.upstream.get(request, { range: 'bytes=0-0' });
      if (part.statusCode === 206 || part.statusCode === 416) discard(part);
      if (part.statusCode === 206 && isUnchanged(held, part, request)) return 'unchanged';
      reply = [206, 416].includes(part.statusCode) ? await this.upstream.get(request) : part;
    }
    if (!held || reply.statusCode !== 200) return reply;
    const unchanged = isGiven(request, reply) && isUnchanged(held, reply, request);
    // A boot file's first bytes prove nothing. But it has a date, and a filter's refusal has none.
    const undated =
      isBootFile(request.path) && hasValidator(held.version) && !hasValidator(versionIn(reply.headers));
    const worse = undated || (isSuspect(reply.form) && !isSuspect(held.form));
    if (unchanged || worse) discard(reply);
    if (undated) throw new NotTheFile('something with no date, though the cached copy has one');
    if (worse) throw new NotTheFile('something that does not begin as the cached copy does');
    return unchanged ? 'unchanged' : reply;
  }
}

/** Whether the reply to a HEAD describes the file that is held. */
export async function describes(reply: FileReply, held: Entry, wanted: Wanted): Promise<boolean> {
  const checksum = held.state === 'whole' ? checksumIn(reply.headers) : undefined;
  return checksum
    ? (await digestOf(held, checksum.algorithm)) === checksum.hex
    : isUnchanged(held, reply, wanted);
}

export function isUnchanged(held: Entry, { headers }: FileReply, wanted: Wanted): boolean {
  const stated = versionIn(headers);
  if (held.state === 'partial') return compareVersions(held.version, stated) !== 'different';
  const versions = [held.version, ...(held.aliases ?? [])];
  return !isUnsure(held, wanted) && versions.some((each) => compareVersions(each, stated) === 'same');
}

function isUnsure({ unsettled, version }: Entry, { kind }: Wanted): boolean {
  return unsettled === true && kind !== 'package' && (version.size ?? 0) <= SMALL_FILE;
}
