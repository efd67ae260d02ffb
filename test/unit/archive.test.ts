import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';
import { packTarball, unpackTarball } from '../../adapters/formats/archive';
import { MasterKey } from '../../adapters/pki/sealing';

async function tarball(...entries) {
  const tar = pack();
  for (const { content = '', ...header } of entries) tar.entry(header, content);
  tar.finalize();
  return gzipSync(await buffer(tar));
}

test('files come back as they were packed, less any right to run or to write', async () => {
  const packed = await packTarball([{ name: './a/../config.yaml', mode: 0o4777, content: 'x' }]);
  expect(await unpackTarball(packed)).toEqual([
    { name: 'config.yaml', mode: 0o644, content: Buffer.from('x') },
  ]);
});

test.each([
  ['climbs out', [{ name: '../x' }], 'would leave its folder'],
  ['climbs out by a detour', [{ name: 'a/../../x' }], 'would leave its folder'],
  ['is absolute', [{ name: '/etc/passwd' }], 'would leave its folder'],
  [
    'is a symbolic link',
    [{ name: 'x', type: 'symlink', linkname: '/etc' }],
    'is a symlink, not a plain file',
  ],
  ['is a hard link', [{ name: 'x', type: 'link', linkname: '/etc/passwd' }], 'is a link, not a plain file'],
  [
    'inflates without end',
    [{ name: 'x', content: Buffer.alloc(20 << 20) }],
    'unpacked tarball is larger than the limit of 4 MiB',
  ],
  [
    'is too large',
    [{ name: 'x', content: randomBytes(2 << 20) }],
    'The tarball is larger than the limit of 1 MiB',
  ],
  [
    'is one too many',
    Array.from({ length: 65 }, (_, i) => ({ name: `f${i}` })),
    'past the limit of 64 files',
  ],
])('a tarball is refused if an entry %s', async (_, entries, message) => {
  await expect(unpackTarball(await tarball(...entries))).rejects.toThrow(message);
});

test('a tarball that is cut short, or is none, is refused', async () => {
  const whole = await tarball({ name: 'x', content: randomBytes(5000) });
  for (const bytes of [whole.subarray(0, 2000), Buffer.from('text')]) {
    await expect(unpackTarball(bytes)).rejects.toThrow('not a gzip tar archive');
  }
});

test('a sealed value opens only whole, in its own place, under its own key', () => {
  const master = new MasterKey(randomBytes(32));
  const sealed = master.sealText('secrets/a', 'value');
  expect(master.openText('secrets/a', sealed)).toBe('value');
  expect(() => master.openText('secrets/b', sealed)).toThrow('Cannot decrypt');
  expect(() => master.openText('secrets/a', sealed.slice(0, -4))).toThrow('Cannot decrypt');
  expect(() => new MasterKey(randomBytes(32)).openText('secrets/a', sealed)).toThrow('Cannot decrypt');
});
