/** Saltboot's redirects. Each is remembered, or no terminal would find a cached image during an outage. */
import { readFileSync, writeFileSync } from 'node:fs';
import { discard } from '../../adapters/system/http-client';
import { imagePathIn, type ImageLink } from '../../model/boot/saltboot';
import { attempt } from '../../model/errors';
import { saysCutOff } from '../../model/proxies/cache/content';
import { hasValidator, versionIn } from '../../model/proxies/cache/freshness';
import type { Headers } from '../../model/proxies/cache/requests';
import type { FileReply } from './bodies';
import { unlessSlow } from './cache';
import { Unreachable, type Parent } from './parent';
import { fileOf, type Store } from './store';
import { CutOff, NotTheFile } from './upstream';

export class ImageLinks {
  constructor(private readonly parts: { parent: Parent; store: Store; offline: number }) {}

  /** The image's path on the proxy, or else the parent's reply to pass on. */
  async resolve(link: ImageLink, headers: Headers): Promise<string | FileReply> {
    const known = this.remembered(link);
    const asking = this.ask(link, headers);
    if (known === undefined) return asking;
    const letGo = (late: string | FileReply): void => {
      if (typeof late !== 'string') discard(late);
    };
    return unlessSlow(this.parts.parent, asking, letGo).catch((error: unknown) => {
      if (error instanceof Unreachable) return known;
      throw error;
    });
  }

  /** Asks the parent, whatever is remembered. */
  async ask(link: ImageLink, headers: Headers): Promise<string | FileReply> {
    const { parent, store } = this.parts;
    const reply = await parent.fetch(parent.url.origin, parent.prefix + link.target, {
      method: 'GET',
      // The squid of Uyuni's own proxy would answer with a redirect that is up to a week old.
      headers: { ...headers, 'cache-control': 'max-age=0' },
    });
    const isCutOff = saysCutOff(reply.headers);
    if (reply.statusCode >= 400 && !isCutOff) {
      const entry = store.get(link.key);
      if (entry && reply.statusCode === 404) store.remove(entry);
      return reply;
    }
    const isPage = /^text\/|json/.test(String(reply.headers['content-type']));
    // A plain mirror has the image itself at this path.
    if (reply.statusCode === 200 && !isPage && hasValidator(versionIn(reply.headers))) return reply;
    discard(reply);
    const path = imagePathIn(reply.statusCode, reply.headers, parent.url);
    if (path === undefined)
      throw isCutOff ? new CutOff() : new NotTheFile('something other than a redirect to /os-images');
    // A full disk must not keep a terminal from its image.
    attempt(() => {
      this.remember(link, path);
    });
    return path;
  }

  private remembered({ key }: ImageLink): string | undefined {
    const { store, offline } = this.parts;
    const entry = store.get(key);
    if (!entry || Date.now() - entry.checkedAt >= offline) return undefined;
    store.touch(key);
    return attempt(() => readFileSync(fileOf(entry), 'utf8'));
  }

  private remember({ key }: ImageLink, path: string): void {
    const { store } = this.parts;
    const now = Date.now();
    const entry = store.create({
      path: key,
      state: 'partial',
      version: { size: Buffer.byteLength(path) },
      form: 'unknown',
      date: now,
      restricted: false,
      checkedAt: now,
    });
    if (!entry) return;
    writeFileSync(fileOf(entry), path);
    store.complete(entry, {});
  }
}
