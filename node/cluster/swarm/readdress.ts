/**
 * Changes a manager's address in a copy of its swarm directory. Swarm takes that address from the Raft log, even when a
 * new cluster is forced, and has no call that changes it. Every mention is rewritten, because a manager that joins
 * later replays the log, and stops answering as soon as it reads the old address.
 */

import { secretbox } from '@noble/ciphers/salsa.js';
import { randomBytes } from 'node:crypto';
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Reader, Writer } from 'protobufjs/minimal';
import { fieldsOf, framesOf, RECORD } from '../../../adapters/formats/raft-log';
import { unlessMissing } from '../../../adapters/system/files';
import { attempt, BeachheadError } from '../../../model/errors';
import { joinHostPort, splitHostPort } from '../../../model/values/addresses';

type Edit = (message: Uint8Array) => Uint8Array;

/** Field numbers, from the .proto files of etcd (walpb, raftpb, snappb) and of SwarmKit. */
const WAL_RECORD = { type: 1, checksum: 2, data: 3 };
const ENTRY = { type: 1, data: 4 };
const CONF_CHANGE = { member: 4 };
const MEMBER = { nodeId: 2, address: 3 };
const SNAPSHOT_FILE = { checksum: 1, snapshot: 2 };
const SNAPSHOT = { data: 1 };
const SNAPSHOT_DATA = { membership: 2 };
const MEMBERSHIP = { members: 1 };
const ENCRYPTED = { algorithm: 1, data: 2, nonce: 3 };

const CONF_CHANGE_ENTRY = 1;
const SECRETBOX = 1;
const LENGTH_DELIMITED = 2;

export async function readdress(folder: string, nodeId: string, host: string): Promise<void> {
  const key = keyIn(await readFile(join(folder, 'certificates/swarm-node.key'), 'utf8'));
  const mentions: string[] = [];
  const editMember: Edit = (member) => {
    if (textOf(fieldsOf(member)[MEMBER.nodeId]) !== nodeId) return member;
    return inField(MEMBER.address, (address) => {
      mentions.push(textOf(address));
      return Buffer.from(joinHostPort({ host, port: splitHostPort(textOf(address)).port }));
    })(member);
  };

  const editChange = inField(ENTRY.data, decrypted(key, inField(CONF_CHANGE.member, editMember)));
  await editLog(await filesIn(join(folder, 'raft/wal-v3-encrypted'), '.wal'), (entry) =>
    fieldsOf(entry)[ENTRY.type] === CONF_CHANGE_ENTRY ? editChange(entry) : entry,
  );

  const editMembership = inField(SNAPSHOT_DATA.membership, inField(MEMBERSHIP.members, editMember));
  for (const path of await filesIn(join(folder, 'raft/snap-v3-encrypted'), '.snap'))
    await editSnapshot(path, inField(SNAPSHOT.data, decrypted(key, editMembership)));
  if (mentions.length === 0) throw unreadable('it does not name this manager');
}

/** Each record's checksum covers all the records before it, across segments. */
async function editLog(segments: string[], editEntry: Edit): Promise<void> {
  let before = 0;
  let after = 0;
  for (const path of segments) {
    const frames = [...framesOf(await readFile(path))];
    const edited: Uint8Array[] = [];
    for (const frame of frames) {
      const fields = attempt(() => fieldsOf(frame)) ?? [];
      const { [WAL_RECORD.type]: type = 0, [WAL_RECORD.checksum]: checksum } = fields;
      const data = bytesOf(fields[WAL_RECORD.data]);
      // Swarm deletes old segments, so the first that is left gives the checksum so far.
      if (type === RECORD.checksum && path === segments[0]) before = after = Number(checksum);
      before = crc32c(data, before);
      if (checksum !== before) {
        // A copy that was taken during a write ends in a torn record. Other damage must not get a valid checksum.
        if (path === segments.at(-1) && frame === frames.at(-1)) break;
        throw unreadable('a record is damaged');
      }
      const changed = type === RECORD.entry ? editEntry(data) : data;
      after = crc32c(changed, after);
      edited.push(
        framed(encode({ [WAL_RECORD.type]: type, [WAL_RECORD.checksum]: after, [WAL_RECORD.data]: changed })),
      );
    }
    await writeFile(path, Buffer.concat(edited));
  }
}

async function editSnapshot(path: string, edit: Edit): Promise<void> {
  const snapshot = edit(bytesOf(fieldsOf(await readFile(path))[SNAPSHOT_FILE.snapshot]));
  await writeFile(
    path,
    encode({ [SNAPSHOT_FILE.checksum]: crc32c(snapshot), [SNAPSHOT_FILE.snapshot]: snapshot }),
  );
}

/** The log's key is in a header of the node's TLS key, in the clear unless autolock is on. */
function keyIn(pem: string): Uint8Array {
  const fields = fieldsOf(Buffer.from(/^raft-dek: (\S+)/m.exec(pem)?.[1] ?? '', 'base64'));
  if (fields[ENCRYPTED.algorithm]) throw unreadable('autolock is on');
  if (/^raft-dek-pending:/m.test(pem)) throw unreadable('its key is being replaced');
  return bytesOf(fields[ENCRYPTED.data]);
}

function decrypted(key: Uint8Array, edit: Edit): Edit {
  return (record) => {
    const fields = fieldsOf(record);
    if (fields[ENCRYPTED.algorithm] !== SECRETBOX)
      throw unreadable('it has an unknown cipher, as in FIPS mode');
    const plain = attempt(() =>
      secretbox(key, bytesOf(fields[ENCRYPTED.nonce])).open(bytesOf(fields[ENCRYPTED.data])),
    );
    if (!plain) throw unreadable('its key does not open it');
    const nonce = randomBytes(24);
    const data = secretbox(key, nonce).seal(edit(plain));
    return encode({ [ENCRYPTED.algorithm]: SECRETBOX, [ENCRYPTED.data]: data, [ENCRYPTED.nonce]: nonce });
  };
}

/** Edits each occurrence of one field of a message. Other fields are copied byte for byte, whether known or not. */
function inField(number: number, edit: Edit): Edit {
  return (message) => {
    const reader = Reader.create(message);
    const parts: Uint8Array[] = [];
    while (reader.pos < reader.len) {
      const start = reader.pos;
      const tag = reader.uint32();
      if (tag === ((number << 3) | LENGTH_DELIMITED)) parts.push(encode({ [number]: edit(reader.bytes()) }));
      else parts.push(message.subarray(start, reader.skipType(tag & 7).pos));
    }
    return Buffer.concat(parts);
  };
}

function encode(fields: Record<number, number | Uint8Array>): Uint8Array {
  const writer = Writer.create();
  for (const [number, value] of Object.entries(fields)) {
    if (typeof value === 'number') writer.uint32(Number(number) << 3).uint32(value);
    else writer.uint32((Number(number) << 3) | LENGTH_DELIMITED).bytes(value);
  }
  return writer.finish();
}

/** A record with its length before it, padded to a multiple of eight bytes. */
function framed(record: Uint8Array): Uint8Array {
  const padding = -record.length & 7;
  const header = Buffer.alloc(8);
  header.writeUIntLE(record.length, 0, 6);
  header.writeUInt8(padding && 0x80 | padding, 7);
  return Buffer.concat([header, record, Buffer.alloc(padding)]);
}

const CASTAGNOLI = Uint32Array.from({ length: 256 }, (_, byte) => {
  let value = byte;
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0x82f63b78 : 0);
  return value;
});

/** zlib's crc32 has another polynomial. */
function crc32c(data: Uint8Array, previous = 0): number {
  let value = ~previous;
  for (const byte of data) value = (value >>> 8) ^ (CASTAGNOLI[(value ^ byte) & 0xff] ?? 0);
  return ~value >>> 0;
}

async function filesIn(folder: string, ending: string): Promise<string[]> {
  const names = (await unlessMissing(readdir(folder))) ?? [];
  return names
    .filter((name) => name.endsWith(ending))
    .sort()
    .map((name) => join(folder, name));
}

function bytesOf(field: number | Uint8Array | undefined): Uint8Array {
  return typeof field === 'object' ? field : new Uint8Array();
}

function textOf(field: number | Uint8Array | undefined): string {
  return Buffer.from(bytesOf(field)).toString();
}

function unreadable(reason: string): BeachheadError {
  return new BeachheadError(
    'RecoveryRefused',
    `The address in the swarm's log cannot be changed, because ${reason}.`,
  );
}
