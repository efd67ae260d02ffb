import { Reader } from 'protobufjs/minimal';
import type { Progress } from '../../model/clusters/reports';
import { attempt } from '../../model/errors';

/**
 * Reads how far a write-ahead log goes, in the format that etcd and Swarm share, when no API will say. Swarm encrypts
 * each entry's content, and leaves its index and term in the clear.
 */

/** The name of a segment in an archive of a swarm's state. */
export const SWARM_SEGMENT = /^\.\/raft\/wal[^/]*\/[^/]+\.wal$/;

export const RECORD = { entry: 2, state: 3, checksum: 4 };

/** Reads one segment. A torn last record is passed over, as etcd does. */
export function progressIn(segment: Buffer): Progress {
  const progress = { commit: 0, term: 0, index: 0 };
  for (const frame of framesOf(segment)) {
    const [, type, , data] = attempt(() => fieldsOf(frame)) ?? [];
    if (!(data instanceof Uint8Array) || (type !== RECORD.entry && type !== RECORD.state)) continue;
    const [, , second, third] = attempt(() => fieldsOf(data)) ?? [];
    if (typeof second !== 'number' || typeof third !== 'number') continue;
    // A later entry replaces any earlier ones from its index on, so the last one written is the end of the log.
    if (type === RECORD.entry) Object.assign(progress, { term: second, index: third });
    else progress.commit = third;
  }
  return progress;
}

/**
 * Splits a segment into records. Each starts with its length in seven bytes, then a byte that gives the size of its
 * padding. The unused end of the file is zeros.
 */
export function* framesOf(segment: Buffer): Generator<Buffer> {
  for (let at = 0; at + 8 <= segment.length;) {
    const start = at + 8;
    const length = segment.readUIntLE(at, 6);
    if (length === 0 || start + length > segment.length) return;
    yield segment.subarray(start, start + length);
    at = start + length + (segment.readUInt8(at + 7) & 7);
  }
}

/** A protobuf message's numbers and byte strings, by field number. */
export function fieldsOf(message: Uint8Array): (number | Uint8Array)[] {
  const reader = Reader.create(message);
  const fields: (number | Uint8Array)[] = [];
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    fields[tag >>> 3] = (tag & 7) === 0 ? Number(reader.uint64()) : reader.bytes();
  }
  return fields;
}

/** The progress of a whole log, from that of its segments. The newest segment may hold no entry yet. */
export function progressOver(segments: [name: string, progress: Progress][]): Progress | undefined {
  const inOrder = segments.toSorted(([a], [b]) => (a < b ? -1 : 1)).map(([, progress]) => progress);
  const last = inOrder.findLast(({ index }) => index > 0);
  return last && { ...last, commit: Math.max(...inOrder.map(({ commit }) => commit)) };
}
