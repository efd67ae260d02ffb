import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { z } from 'zod';
import type { Progress } from '../../model/clusters/reports';
import { hasCode } from '../../model/errors';
import { visitTar } from './archive';
import { progressIn, progressOver, SWARM_SEGMENT } from './raft-log';

/**
 * Larger entries are skipped, so that an archive from a site cannot exhaust the server's memory. A segment of a Raft
 * log is 64 MB.
 */
const MAX_ENTRY = 128 * 2 ** 20;

const kubeadmFacts = z.object({ applied: z.number() });

/** The last committed entry in either driver's archive. Gives nothing for one that is damaged or holds no log. */
export async function logIndexIn(archive: AsyncIterable<Buffer>): Promise<number | undefined> {
  let applied: number | undefined;
  const segments: [name: string, progress: Progress][] = [];
  try {
    const inflated = pipeline(archive, createGunzip({ chunkSize: 1 << 20 }), () => undefined);
    await visitTar(inflated, async ({ name, size, read }) => {
      if (size > MAX_ENTRY) return;
      if (name === './facts.json') ({ applied } = kubeadmFacts.parse(JSON.parse(String(await read()))));
      if (SWARM_SEGMENT.test(name)) segments.push([name, progressIn(await read())]);
    });
  } catch (error) {
    // An outage of the store is no sign of a damaged archive. Treating it as one could get an older backup chosen.
    if (hasCode(error, 'Unavailable', 'ECONNRESET', 'ETIMEDOUT')) throw error;
    return undefined;
  }
  return applied ?? progressOver(segments)?.commit;
}
