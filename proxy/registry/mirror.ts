/** The pull-through cache for registries. It wires its parts to the package cache's store, link and authorisations. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Log } from '../../adapters/system/log';
import { readRegistryRequest } from '../../model/proxies/registry/requests';
import type { Authorisations } from '../cache/authorisations';
import type { Parent } from '../cache/parent';
import type { Entry, Store } from '../cache/store';
import type { ImagePart } from '../cache/warm-files';
import type { CacheSettings } from '../configuration';
import { INTERNAL, TOKEN_PATH } from '../layout';
import { Access } from './access';
import { ClientLogins } from './client-logins';
import { Contents, folderOf } from './contents';
import { Exchange, type ExchangeParts } from './exchange';
import { ImageParts, type ImageJob } from './image-parts';
import { Source } from './source';
import { Tags } from './tags';

export interface MirrorParts {
  settings: CacheSettings;
  store: Store;
  parent: Parent;
  authorisations: Authorisations;
  onFetched: (bytes: number) => void;
  /** Until the store is loaded, every blob would look like a miss. */
  loaded: Promise<unknown>;
  log: Log;
}

export class Mirror {
  private readonly parts: ExchangeParts & { store: Store };
  private readonly loaded: Promise<unknown>;

  constructor({ settings, store, parent, authorisations, onFetched, loaded, log }: MirrorParts) {
    const { fqdn, offline, registries = [] } = settings;
    const sources = registries.map((registry) => new Source(registry, parent, log));
    const access = new Access(authorisations, offline);
    const contents = new Contents(store, access, onFetched, log);
    const tags = new Tags(store, access, contents);
    this.parts = { fqdn, store, sources, access, contents, tags, logins: new ClientLogins(sources) };
    this.loaded = loaded;
  }

  get problem(): string | undefined {
    return [...new Set(this.parts.sources.flatMap(({ problem }) => problem ?? []))].join(' ') || undefined;
  }

  /** Returns undefined for a request that is not the mirror's. */
  answer(request: IncomingMessage, response: ServerResponse, hungUp: AbortSignal): Promise<void> | undefined {
    const { method = '', url = '' } = request;
    const asked = readRegistryRequest(method, url);
    if (!asked && url !== INTERNAL.blob && url.split('?')[0] !== TOKEN_PATH) return undefined;
    const exchange = new Exchange(this.parts, request, response, hungUp);
    return this.loaded
      .then(async () => {
        if (asked) await exchange.answer(asked);
        else if (url === INTERNAL.blob) exchange.authoriseBlob();
        else await exchange.giveToken();
      })
      .catch((error: unknown) => {
        exchange.fail(error);
      });
  }

  /** Does not wait for the answers, since a dead link would hold up the cache's shutdown. */
  probeIfDue(): void {
    for (const source of this.parts.sources) void source.probeIfDue();
  }

  /** The paths of the repositories that an entry is a part of, as a purge names them. */
  pathsOf({ path, repositories = [] }: Entry): string[] {
    return this.parts.sources
      .filter((source) => path.startsWith(folderOf(source)))
      .flatMap(({ name }) => repositories.map((repository) => `/v2/${name}/${repository}`));
  }

  partsOf(job: ImageJob): Promise<ImagePart[]> {
    return new ImageParts(this.parts, job).list();
  }
}
