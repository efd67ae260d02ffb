import { join } from 'node:path';
import { z } from 'zod';
import type { Engine } from '../../adapters/engine/engine';
import { pause } from '../../adapters/system/waiting';
import { BeachheadError } from '../../model/errors';
import {
  joinLogs,
  linesOfEngine,
  linesOfServiceLog,
  logLine,
  stampOf,
  USUAL_LINES,
  WAIT_FOR_LINES,
  type LogLine,
  type LogOrder,
} from '../../model/nodes/logs';
import { PROXY_SERVICE_LOG } from '../../model/proxies/files';
import { WORKER_CONTAINER } from '../../model/sites/engine';
import { SECOND } from '../../model/values/quantities';
import { KeptFiles } from '../healing/kept-files';
import { namesOf } from './proxy-layout';

const WORKER = '@worker';
const MOST_KEPT = 20;
/** At most. A line's stamp may depend on how many came before it in its second, so a tail must not cut that second. */
const LINES_IN_A_SECOND = 500;
/** A proxy rotates the file at 10 MiB. */
const LARGEST_SERVICE_LOG = 16 * 1024 ** 2;

const lastLines = z.object({ of: z.string(), keptAt: z.number(), lines: z.array(logLine) });

/** The logs of the worker and of proxies, which go back beyond their present containers. */
export class ContainerLogs {
  private readonly kept: KeptFiles<z.output<typeof lastLines>>;

  constructor(
    private readonly engine: Engine,
    directory: string,
  ) {
    this.kept = new KeptFiles(join(directory, 'last-lines'), lastLines);
  }

  /** `next` is the `after` with which to read on. */
  async read(order: LogOrder, signal: AbortSignal): Promise<{ lines: LogLine[]; next: string }> {
    const after = order.after ?? stampOf(0);
    const deadline = performance.now() + (order.wait ? WAIT_FOR_LINES : 0);
    let lines = await this.linesOf(order);
    while (lines.length === 0 && performance.now() < deadline && !signal.aborted) {
      await pause(SECOND, signal);
      lines = await this.linesOf({ ...order, after });
    }
    return { lines, next: lines.at(-1)?.stamp ?? after };
  }

  /** Call it before a proxy or a worker is removed. It never fails, since a full disk must not keep anything from going. */
  async keep(proxy: string | undefined, container?: string): Promise<void> {
    const of = proxy ?? WORKER;
    try {
      const lines = await this.linesOf({ proxy, tail: USUAL_LINES }, container);
      await this.kept.put(of, { of, keptAt: Date.now(), lines });
      const all = (await this.kept.all()).sort((a, b) => b.keptAt - a.keptAt);
      for (const old of all.slice(MOST_KEPT)) await this.kept.delete(old.of);
    } catch {
      // The removal goes on without its last lines.
    }
  }

  private async linesOf(
    { proxy, tail, after = '' }: LogOrder,
    name = proxy === undefined ? WORKER_CONTAINER : namesOf({ fqdn: proxy }).container,
  ): Promise<LogLine[]> {
    const container = (await this.engine.container(name)) && (await this.engine.inspect(name));
    const createdAt = container && stampOf(container.Created);
    const present = container
      ? linesOfEngine(await this.engine.timedLog(name, tail + LINES_IN_A_SECOND, after))
      : [];
    const needsEarlier = createdAt === undefined || (present.length < tail && after < createdAt);
    const earlier = needsEarlier ? await this.earlierLines(proxy) : [];
    if (!container && !earlier)
      throw new BeachheadError(
        'NotFound',
        `This node has no container for ${proxy ?? name}, and no log of one.`,
      );
    // Both workers run during an upgrade, and the lines of the one that is gone are in no other log.
    return joinLogs(earlier ?? [], proxy && createdAt, present)
      .filter(({ stamp }) => stamp > after)
      .slice(-tail);
  }

  /** A container may be removed behind the node's back. A proxy's services also write to a volume, which outlasts that. */
  private async earlierLines(proxy: string | undefined): Promise<LogLine[] | undefined> {
    const kept = (await this.kept.all()).find(({ of }) => of === (proxy ?? WORKER))?.lines;
    const file =
      proxy === undefined
        ? undefined
        : await this.engine.readSmallFile(
            namesOf({ fqdn: proxy }).holder,
            PROXY_SERVICE_LOG,
            LARGEST_SERVICE_LOG,
          );
    if (!file) return kept;
    const written = linesOfServiceLog(String(file));
    return joinLogs(kept ?? [], written[0]?.stamp, written);
  }
}
