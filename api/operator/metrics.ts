import { Gauge, Registry } from 'prom-client';
import type { CertificateRegister } from '../../adapters/certificate-register';
import type { CertificateStanding } from '../../model/certificates';
import { SECOND } from '../../model/quantities';

/** Figures are kept for this many times as long as they took to read, so scraping a large fleet cannot busy the server. */
const REST = 10;

const LABELS = ['role', 'name'] as const;

const GAUGES: [name: string, help: string, value: (standing: CertificateStanding) => number | undefined][] = [
  [
    'expiry_timestamp_seconds',
    'When the certificate that is in use expires',
    ({ notAfter }) => (notAfter === undefined ? undefined : Date.parse(notAfter) / SECOND),
  ],
  [
    'warning',
    '1 if it is near its expiry or past it, and needs a person',
    ({ warning }) => Number(warning !== undefined),
  ],
  ['renewal_failed', '1 if its last renewal failed', ({ failure }) => Number(failure !== undefined)],
  ['old_root', '1 if another CA would sign it now', ({ oldRoot }) => Number(oldRoot)],
];

/** What `/metrics` answers, in the format of Prometheus. */
export class Metrics {
  readonly contentType = Registry.PROMETHEUS_CONTENT_TYPE;
  private latest: Promise<string> | undefined;
  private goodUntil = 0;

  constructor(private readonly register: CertificateRegister) {}

  text(): Promise<string> {
    if (this.latest && performance.now() < this.goodUntil) return this.latest;
    const startedAt = performance.now();
    this.goodUntil = Infinity;
    return (this.latest = this.gather().finally(() => {
      this.goodUntil = performance.now() + REST * (performance.now() - startedAt);
    }));
  }

  private async gather(): Promise<string> {
    const registry = new Registry();
    const standings = (await this.register.standings()).filter(({ state }) => state !== 'revoked');
    for (const [name, help, valueOf] of GAUGES) {
      const gauge = new Gauge({
        name: `beachhead_certificate_${name}`,
        help,
        labelNames: LABELS,
        registers: [registry],
      });
      for (const standing of standings) {
        const value = valueOf(standing);
        if (value !== undefined) gauge.set({ role: standing.role, name: standing.name }, value);
      }
    }
    return registry.metrics();
  }
}
