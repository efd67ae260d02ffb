import { secretbox } from '@noble/ciphers/salsa.js';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Writer } from 'protobufjs/minimal';
import { fieldsOf, framesOf, progressIn } from '../../adapters/formats/raft-log';
import { readdress } from '../../node/cluster/swarm/readdress';
import { readArchive } from '../../node/cluster/swarm/state';
import { removeScratch, scratch } from '../support/shell';

/** The log and the snapshot of a Docker 20.10 manager at 10.77.0.14. Of its TLS key, only the headers are kept. */
const SAVED = join(__dirname, '../saved/swarm-20.10.tar.gz');

afterAll(removeScratch);

async function unpacked() {
  const folder = scratch();
  execFileSync('tar', ['-xzf', SAVED, '-C', folder]);
  const [log, snapshot] = ['wal', 'snap']
    .map((kind) => join(folder, `raft/${kind}-v3-encrypted`))
    .map((each) => join(each, readdirSync(each)[0]));
  const key = join(folder, 'certificates/swarm-node.key');
  const { id } = (await readArchive(SAVED)).identity;
  return { log, snapshot, key, moveTo: (host: string, node = id) => readdress(folder, node, host) };
}

/** The Raft addresses in the decrypted entries, and in the decrypted snapshot. */
function addressesIn({ log, snapshot, key }) {
  const secret = fieldsOf(Buffer.from(/raft-dek: (.*)/.exec(readFileSync(key, 'utf8'))[1], 'base64'))[2];
  const open = (record) => {
    const [, , data, nonce] = fieldsOf(record);
    return Buffer.from(secretbox(secret, nonce).open(data));
  };
  const entries = [...framesOf(readFileSync(log))].map(fieldsOf).filter(([, type]) => type === 2);
  return [
    Buffer.concat(entries.map(([, , , entry]) => open(fieldsOf(entry)[4]))),
    open(fieldsOf(fieldsOf(readFileSync(snapshot))[2])[1]),
  ].map((plain) => plain.toString('latin1').match(/(10\.[\d.]+|\[[\w:]+\]):2377/g));
}

function edit(path: string, change: (content: Buffer) => Buffer | string) {
  writeFileSync(path, change(readFileSync(path)));
}

describe("a manager's address", () => {
  test('is changed in its log and its snapshot, and can be changed again', async () => {
    const state = await unpacked();
    const progress = progressIn(readFileSync(state.log));
    expect(addressesIn(state)).toEqual([['10.77.0.14:2377'], ['10.77.0.14:2377']]);
    await state.moveTo('10.77.100.114');
    expect(addressesIn(state)).toEqual([['10.77.100.114:2377'], ['10.77.100.114:2377']]);
    await state.moveTo('fd77::14');
    expect(addressesIn(state)).toEqual([['[fd77::14]:2377'], ['[fd77::14]:2377']]);
    expect(progressIn(readFileSync(state.log))).toEqual(progress);
  });

  test('is changed in a log whose last record is torn', async () => {
    const state = await unpacked();
    const frames = [...framesOf(readFileSync(state.log))].length;
    edit(state.log, (content) => {
      [...framesOf(content)].at(-1).fill(0, 4);
      return content;
    });
    await state.moveTo('10.0.0.1');
    expect([...framesOf(readFileSync(state.log))]).toHaveLength(frames - 1);
  });

  test('keeps the chain of checksums across segments, of which the oldest may be deleted', async () => {
    const state = await unpacked();
    const whole = readFileSync(state.log);
    const frames = [...framesOf(whole)];
    const cut = frames[50].byteOffset - whole.byteOffset - 8;
    // As etcd does, start the next segment with the checksum so far.
    const seed = Writer.create().uint32(8).uint32(4).uint32(16).uint32(fieldsOf(frames[49])[2]).finish();
    const next = state.log.replace('0-', '1-');
    writeFileSync(state.log, whole.subarray(0, cut));
    writeFileSync(
      next,
      Buffer.concat([Buffer.of(seed.length, 0, 0, 0, 0, 0, 0, 0), seed, whole.subarray(cut)]),
    );
    const checksumsIn = (path) => [...framesOf(readFileSync(path))].map((frame) => fieldsOf(frame)[2]);

    await state.moveTo('10.0.0.1');
    expect(checksumsIn(next)[0]).toBe(checksumsIn(state.log).at(-1));
    rmSync(state.log);
    await state.moveTo('10.0.0.2');
    expect(checksumsIn(next)).toHaveLength(frames.length - 49);
  });

  const flipped = (content: Buffer) => content.fill(~content[5000], 5000, 5001);
  const withKey = (bytes: number[]) => () => `raft-dek: ${Buffer.from(bytes).toString('base64')}\n`;

  test.each([
    ['a damaged log', 'log', flipped, /a record is damaged/],
    ['a damaged snapshot', 'snapshot', flipped, /its key does not open it/],
    ['autolock', 'key', withKey([0x08, 1, 0x12, 1, 0]), /autolock is on/],
    ['another key', 'key', withKey([0x12, 32, ...Array(32).fill(7)]), /its key does not open it/],
    ['a change of key', 'key', (pem) => `${pem}raft-dek-pending: AA==\n`, /is being replaced/],
  ])('is not changed with %s', async (_, file, change, message) => {
    const state = await unpacked();
    edit(state[file], change);
    await expect(state.moveTo('10.0.0.1')).rejects.toThrow(message);
  });

  test("is not changed in another manager's log", async () =>
    expect((await unpacked()).moveTo('10.0.0.1', 'other')).rejects.toThrow(/does not name this manager/));
});
