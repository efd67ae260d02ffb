import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { GatewayClient } from '../adapters/gateway/client';
import { stampOf } from '../adapters/system/files';
import type { ProxyReport } from '../model/proxies/status';
import { VERSION } from '../model/version';
import type { BootSync } from './boot/sync';
import { gatherFaults } from './conditions';
import { askCache } from './control';
import { FILES } from './layout';
import { readNote } from './notes';
import type { TlsUpdater } from './tls/updater';

/** Tells the server what a proxy has served, and what is wrong with it. */
export class ProxyReporter {
  private reportedUpTo = 0;
  /** What a look would find if nothing had happened since the last report. */
  private unchanged: { report: ProxyReport; certificate: string } | undefined;

  constructor(
    private readonly gateway: GatewayClient,
    private readonly tls: TlsUpdater,
    private readonly boot: BootSync | undefined,
  ) {}

  async send(): Promise<void> {
    const tlsProblem = await this.tls.updateAtCheckIn(this.gateway);
    const now = Date.now();
    const certificate = stampOf([FILES.presented]);
    const report = await this.gather(tlsProblem);
    // If the reply is lost, the server may have either report.
    if (!isDeepStrictEqual({ report, certificate }, this.unchanged)) this.unchanged = undefined;
    await this.gateway.post('/v1/proxy-check-in', report, z.unknown());
    this.reportedUpTo = now;
    this.unchanged = { report: { ...report, clients: [] }, certificate };
  }

  /** A renewal that failed is news too, so it is tried again. */
  async hasNews(): Promise<boolean> {
    const found = { report: await this.gather(undefined), certificate: stampOf([FILES.presented]) };
    return !isDeepStrictEqual(found, this.unchanged);
  }

  private async gather(tlsProblem: string | undefined): Promise<ProxyReport> {
    const { boot } = this;
    const cache = await askCache('report', { since: this.reportedUpTo });
    const faults = await gatherFaults(cache.faults, boot, tlsProblem);
    const problems = Object.values({ ...faults, salt: await readNote(FILES.saltNote) });
    return {
      ...cache,
      version: VERSION,
      bootFiles: boot?.served,
      faults,
      problems: problems.filter((each) => each !== undefined),
    };
  }
}
