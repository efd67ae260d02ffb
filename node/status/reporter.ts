import { Mutex } from 'async-mutex';
import { statfs } from 'node:fs/promises';
import type { Engine } from '../../adapters/engine/engine';
import { imageOfWorker } from '../../adapters/engine/worker-container';
import { firstOf, pollFor } from '../../adapters/system/waiting';
import { BeachheadError } from '../../model/errors';
import type { FoundProxy } from '../../model/nodes/check-in';
import type { DiskSpace } from '../../model/nodes/observations';
import {
  differsFrom,
  hasNews,
  summaryOf,
  takeToken,
  type Observations,
  type Sent,
} from '../../model/nodes/prompt-check-ins';
import type { Fqdn } from '../../model/values/names';
import { VERSION } from '../../model/version';
import { incarnationsOf, ProxyContainers, type Installation } from '../containers/proxy-containers';
import type { Healer } from '../healing/healer';
import type { CheckIn } from './check-in';

/** A proxy that is on the engine, or that the node keeps, or both. */
export interface Holding extends Installation {
  incarnations: string[];
}

interface ReporterParts {
  fleet: string;
  engine: Engine;
  healer: Healer;
  checkIn: CheckIn;
  directory: string;
}

/** Tells the server what the node has and sees. It never waits for a change or a repair. */
export class Reporter {
  // One at a time, so that an older report cannot overtake a newer one.
  private readonly sending = new Mutex();
  private lastSummary: string | undefined;
  private lastSent: Sent | undefined;
  private isOffline = true;
  private bucketFullAt = -Infinity;

  constructor(private readonly parts: ReporterParts) {}

  /** Checks in, and returns the proxies that must go: those that the server has withdrawn, and another fleet's. */
  report(): Promise<Holding[]> {
    const { fleet, healer } = this.parts;
    return this.sending.runExclusive(async () => {
      await healer.ready();
      const { holdings, image } = await this.askEngine().catch(async (error: unknown) => {
        // Otherwise the server would see a silent node, and could not say why.
        await this.send(this.observations(this.withKept([]), true));
        throw error;
      });
      const withdrawn = await this.send(this.observations(holdings), image);
      return holdings.filter((each) => each.fleet !== fleet || withdrawn.includes(each.fqdn));
    });
  }

  /** Whether a check-in would tell the server anything, or have the node do anything. */
  async hasNews(): Promise<boolean> {
    const { checkIn, fleet } = this.parts;
    const { holdings, image } = await this.askEngine();
    if (!checkIn.isSettled || holdings.some((each) => each.fleet !== fleet)) return true;
    return differsFrom(this.lastSent, await this.describe(this.observations(holdings), image));
  }

  /** Checks in if something has changed. If it cannot now, the news is still there at the next call. */
  reportNews(): void {
    const observations = this.observations(this.withKept([]), this.parts.healer.engineWatch.hangs);
    if (this.sending.isLocked() || !hasNews(observations, this.lastSummary)) return;
    const fullAt = takeToken(this.bucketFullAt, performance.now());
    if (fullAt === undefined) return;
    this.bucketFullAt = fullAt;
    // The regular check-in logs an outage, renews an expired certificate and removes what is withdrawn.
    this.report().catch(() => undefined);
  }

  async holdings(): Promise<Holding[]> {
    const { engine, fleet } = this.parts;
    return this.withKept(await new ProxyContainers(engine, fleet).installations());
  }

  private withKept(installations: Installation[]): Holding[] {
    const holdings = installations.map((each) => ({ ...each, incarnations: incarnationsOf(each) }));
    for (const { kept } of this.parts.healer.proxies) {
      const { fleet, fqdn, incarnation } = kept;
      const found = holdings.find((each) => each.fleet === fleet && each.fqdn === fqdn);
      if (!found) holdings.push({ fleet, fqdn, incarnations: [incarnation], containers: [], volumes: [] });
      else if (!found.incarnations.includes(incarnation)) found.incarnations.push(incarnation);
    }
    return holdings;
  }

  /** Gives up as soon as the engine counts as hanging, which is well before its calls fail by themselves. */
  private async askEngine(): Promise<{ holdings: Holding[]; image?: string }> {
    const { engine, healer } = this.parts;
    const failIfHanging = (): Promise<undefined> => {
      const message = 'The engine does not answer. Restart it.';
      if (healer.engineWatch.hangs) throw new BeachheadError('Unavailable', message, { part: 'engine' });
      return Promise.resolve(undefined);
    };
    await failIfHanging();
    return firstOf(new AbortController().signal, [
      async () => ({
        holdings: await this.holdings(),
        image: await imageOfWorker(engine).catch(() => undefined),
      }),
      (ended) => pollFor<never>(failIfHanging, 500, ended),
    ]);
  }

  private observations(holdings: Holding[], engineHangs = false): Observations {
    const { fleet, healer } = this.parts;
    const watched = healer.proxies.filter(({ kept }) => kept.fleet === fleet);
    const proxies = holdings
      .filter((each) => each.fleet === fleet)
      .map(({ fqdn, incarnations }): FoundProxy => {
        const { seen } = watched.find(({ kept }) => kept.fqdn === fqdn) ?? {};
        return { fqdn: fqdn as Fqdn, incarnations, seen };
      });
    const { unreported } = healer.repairs;
    return {
      proxies,
      engineHangs: engineHangs || undefined,
      repairs: unreported.length > 0 ? unreported : undefined,
    };
  }

  private async send(observations: Observations, image?: string): Promise<string[]> {
    const { checkIn, healer } = this.parts;
    const wasOffline = this.isOffline;
    this.isOffline = true;
    const sent = await this.describe(observations, image);
    // If the reply is lost, the server may have either report.
    if (differsFrom(this.lastSent, sent)) this.lastSent = undefined;
    const withdrawn = await checkIn.send({
      ...observations,
      version: VERSION,
      image,
      disk: sent.disk,
      time: Date.now(),
    });
    this.lastSent = sent;
    this.isOffline = false;
    this.lastSummary = summaryOf(observations);
    await healer.repairs.acknowledge(observations.repairs ?? []);
    if (wasOffline) healer.linkIsBack();
    return withdrawn;
  }

  private async describe(observations: Observations, image: string | undefined): Promise<Sent> {
    const disk = await diskSpaceOf(this.parts.directory).catch(() => undefined);
    return { observations, image, disk, clockBase: Date.now() - performance.now() };
  }
}

async function diskSpaceOf(directory: string): Promise<DiskSpace> {
  const { bavail, blocks, bsize } = await statfs(directory);
  return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
}
