import { LRUCache } from 'lru-cache';
import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import { lastBackupIn } from '../../adapters/store/fleet-backup';
import { holderOf, type CertificateStatus } from '../../model/certificates/requests';
import type { Scope } from '../../model/fleet/scope';
import type { ClusterFacts } from '../../model/health/clusters';
import type { ProxyFacts } from '../../model/health/proxies';
import type { System } from '../../model/fleet/systems';
import { statusOf } from '../../model/health/status';
import { SECOND } from '../../model/values/quantities';
import type { Services } from '../../services/services';

/**
 * Metrics are cached for this many times as long as they took to gather, so that frequent scrapes of a large fleet
 * cannot overload the server.
 */
const CACHE_FACTOR = 10;

/** A series whose name ends in `_total` is a counter, and any other is a gauge. */
type Series<Subject> = [name: string, help: string, value: (subject: Subject) => number | undefined][];

const seconds = (time: string | undefined): number | undefined =>
  time === undefined ? undefined : Date.parse(time) / SECOND;

const CERTIFICATES: Series<CertificateStatus> = [
  [
    'expiry_timestamp_seconds',
    'When the certificate that is in use expires',
    ({ notAfter }) => seconds(notAfter),
  ],
  [
    'warning',
    '1 if it is near its expiry or past it, and needs a person',
    ({ warning }) => Number(warning !== undefined),
  ],
  ['renewal_failed', '1 if its last renewal failed', ({ failure }) => Number(failure !== undefined)],
  ['old_root', '1 if another CA would sign it now', ({ oldRoot }) => Number(oldRoot)],
];

const SYSTEMS: Series<System> = [
  ['last_contact_timestamp_seconds', 'When it last checked in', ({ lastContact }) => seconds(lastContact)],
  [
    'needs_attention',
    '1 if the systems list has it at the top',
    ({ attention }) => Number(attention !== undefined),
  ],
];

const PROXIES: Series<ProxyFacts> = [
  ['hits_total', 'Requests answered from the cache', ({ status }) => status?.hits],
  ['misses_total', 'Requests that the parent had to answer', ({ status }) => status?.misses],
  ['saved_bytes', 'What clients got, less what crossed the link', ({ status }) => status?.savedBytes],
  ['cache_bytes', 'What the cache holds', ({ status }) => status?.cacheBytes],
  ['clients', 'Clients that it has seen', ({ status }) => status?.clients],
  [
    'parent_reachable',
    '1 if it reaches its parent',
    ({ status }) => status && Number(status.parent.reachable),
  ],
];

const CLUSTERS: Series<ClusterFacts> = [
  [
    'quorum_lost',
    '1 if managers answer and none has quorum',
    ({ view }) => Number(view.state === 'no-quorum'),
  ],
  [
    'spare_managers',
    'How many more managers can be lost',
    ({ view }) => (view.quorum ? view.spareManagers : undefined),
  ],
  ['generation', 'One more than the number of its recoveries', ({ view }) => view.generation],
];

/** What `/metrics` answers, in the format of Prometheus. */
export class Metrics {
  readonly contentType = Registry.PROMETHEUS_CONTENT_TYPE;
  /** By selector. */
  private readonly latest = new LRUCache<string, { text: Promise<string>; goodUntil: number }>({ max: 100 });

  private readonly process = new Registry();

  constructor(private readonly parts: Services) {
    collectDefaultMetrics({ register: this.process });
  }

  /** With a selector, it has only the series of those sites, and none of the server's. */
  async text(scope: Scope): Promise<string> {
    const ofSites = await this.cached(scope);
    return scope.selector === undefined ? `${await this.process.metrics()}\n${ofSites}` : ofSites;
  }

  private cached(scope: Scope): Promise<string> {
    const key = scope.selector ?? '';
    const known = this.latest.get(key);
    if (known && performance.now() < known.goodUntil) return known.text;
    const startedAt = performance.now();
    const entry = {
      goodUntil: Infinity,
      text: this.gather(scope).finally(() => {
        entry.goodUntil = performance.now() + CACHE_FACTOR * (performance.now() - startedAt);
      }),
    };
    this.latest.set(key, entry);
    return entry.text;
  }

  private async gather(scope: Scope): Promise<string> {
    const { register, overview, operations } = this.parts;
    const registry = new Registry();
    const add = <Subject>(
      family: string,
      series: Series<Subject>,
      subjects: Subject[],
      labelsOf: (subject: Subject) => Record<string, string>,
    ): void => {
      // A series with no labels is exported as 0, which would read as a fact about something that does not exist.
      const labelNames = subjects[0] === undefined ? ['name'] : Object.keys(labelsOf(subjects[0]));
      for (const [name, help, valueOf] of series) {
        const options = { name: `beachhead_${family}_${name}`, help, labelNames, registers: [registry] };
        const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
        for (const subject of subjects) {
          const value = valueOf(subject);
          if (value !== undefined) metric.labels(labelsOf(subject)).inc(value);
        }
      }
    };

    const temporalAnswers = operations.list({ state: 'running', limit: 1 }).then(
      () => 1,
      () => 0,
    );
    const statuses = (await register.statuses()).filter(
      (each) => each.state !== 'revoked' && scope.has(holderOf(each)),
    );
    add('certificate', CERTIFICATES, statuses, ({ role, name }) => ({ role, name }));
    const subjects = (await overview.survey()).subjects.filter((each) => scope.has(each));
    const systems = subjects.filter((each): each is System => each.kind !== 'server');
    add('system', SYSTEMS, systems, ({ kind, name }) => ({ kind, name }));
    add(
      'system',
      [['health', '1 for the health that it has', () => 1]],
      systems,
      ({ kind, name, health }) => ({ kind, name, health }),
    );
    const { problems } = statusOf(subjects);
    add(
      'system',
      [['problem', '1 for each problem that needs a person', () => 1]],
      problems,
      ({ kind, name, code, health }) => ({ kind, name, code, health }),
    );
    add('proxy', PROXIES, await overview.proxies(scope), ({ view }) => ({ name: view.fqdn }));
    add('cluster', CLUSTERS, await overview.clusters(scope), ({ view }) => ({ name: view.name }));
    if (scope.selector !== undefined) return registry.metrics();
    add(
      'temporal',
      [['up', '1 if Temporal answers', (up: number) => up]],
      [await temporalAnswers],
      () => ({}),
    );
    const backedUp = seconds((await lastBackupIn(this.parts.fleet.store))?.at) ?? 0;
    add(
      'backup',
      [['timestamp_seconds', 'When "server backup" last ended, or 0', (at: number) => at]],
      [backedUp],
      () => ({}),
    );
    return registry.metrics();
  }
}
