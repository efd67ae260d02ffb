/** How much of its file system a cache may take. */
import { formatBytes } from '../../values/text';

const MOST_KEPT_FREE = 20 * 1024 ** 3;
const LEAST_USEFUL = 1024 ** 3;

/** A kubelet evicts pods when less than 15% is free, and the host's own programs need room too. */
export function bytesKeptFree(total: number): number {
  return Math.min(total / 5, MOST_KEPT_FREE);
}

/** `held` is the cache's present size in bytes. The result shrinks as other programs fill the file system. */
export function roomForCache(disk: { total: number; available: number }, held: number): number {
  return Math.max(0, held + disk.available - bytesKeptFree(disk.total));
}

/** Warns only if the room is too small to be useful, because many disks are smaller than the default capacity. */
export function lackOfRoom(limit: number, capacity: number): string | undefined {
  if (limit >= Math.min(capacity, LEAST_USEFUL)) return undefined;
  return (
    `Its disk has room for only ${formatBytes(limit)} of cache, since a fifth of the disk, up to ` +
    `${formatBytes(MOST_KEPT_FREE)}, is left free. Files that do not fit are passed through. Free some of the disk.`
  );
}
