/** The cache of a proxy that mirrors registries. It is a bundle of its own, so other proxies load none of the mirror. */
import { runCache } from '../../proxy/cache/service';
import type { CacheSettings } from '../../proxy/configuration';
import { Mirror } from '../../proxy/registry/mirror';
import { runService } from './service';

runService((settings: CacheSettings, log, stop) =>
  runCache(settings, log, stop, (parts) => new Mirror(parts)),
);
