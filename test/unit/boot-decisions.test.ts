import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packManifest } from '../../adapters/boot/manifests';
import { sha256 } from '../../adapters/pki/digest';
import { planRanges } from '../../model/boot/fetching';
import { checkWhole, isConfiguration, manifest } from '../../model/boot/tree';
import { Trees } from '../../proxy/boot/trees';
import { removeScratch, scratch } from '../support/shell';

afterAll(removeScratch);

const redirection = {
  from: ['uyuni.example.com', 'cobbler', '192.0.2.1', '2001:db8::1'],
  parentPort: 8443,
  fqdn: 'proxy.shop.example.com',
  ipv4: '10.1.0.2',
  ipv6: 'fd00::2',
  ports: { http: 80, https: 443 },
};

describe('a tree', () => {
  test.each([
    ['pxelinux.cfg/01-aa-bb', '', true],
    ['grub/system/aa:bb', '', true],
    ['EFI/BOOT/grub.cfg-01-aa', '', true],
    ['menus/main', '#!ipxe', true],
    ['elsewhere/default', '', true],
    ['images/README', '', false],
  ])('counts %s as configuration, or not', (path, start, expected) => {
    expect(isConfiguration(path, start, [{ path: 'bios/pxelinux.cfg', target: 'elsewhere' }])).toBe(expected);
  });
});

const outline = (paths: string[], emptyFolders = []) => ({
  files: paths.map((path) => ({ path })),
  links: [],
  emptyFolders,
});
const many = (count: number) => outline(Array.from({ length: count }, (_, index) => `file${index}`));

describe('a tree that looks half-built', () => {
  test.each([
    ['no files', outline([]), undefined],
    ['its pxelinux.cfg is empty', outline(['pxelinux.0'], ['pxelinux.cfg']), undefined],
    ['lacks pxelinux.cfg/default', outline(['pxelinux.cfg/01-aa']), outline(['pxelinux.cfg/default'])],
    ['has 9 files, and had 20', many(9), many(20)],
  ])('is refused unless forced: %s', (symptom, tree, published) => {
    expect(() => checkWhole(tree, published, {})).toThrow(symptom);
    expect(() => checkWhole(tree, published, { force: true })).not.toThrow();
  });

  test('may have shrunk if Cobbler says that it has finished, but not be empty', () => {
    expect(() => checkWhole(many(9), many(20), { trigger: true })).not.toThrow();
    expect(() => checkWhole(many(0), many(20), { trigger: true })).toThrow('no files');
  });
});

test.each([['../x'], ['/etc/x'], ['a//b'], ['link/x']])('a manifest cannot name %s', (path) => {
  const tree = (name) => ({
    format: 1,
    serverNames: [],
    files: [],
    links: [{ path: 'link', target: '' }],
    emptyFolders: [name],
  });
  expect([path, 'a/b'].map((name) => manifest.safeParse(tree(name)).success)).toEqual([false, true]);
});

describe('planning requests', () => {
  const small = (offset: number, length: number) => ({
    digest: `${offset}`,
    size: length,
    held: 0,
    pieces: [{ blob: 'A', offset, length }],
  });
  const plan = (files, longest = 100) =>
    planRanges(files, longest).map((ranges) =>
      ranges.map(({ blob, offset, length }) => `${blob} ${offset}+${length}`),
    );

  test('joins neighbours, and skips what lies between others', () => {
    expect(plan([small(10, 5), small(40, 5), small(0, 10)])).toEqual([['A 0+15', 'A 40+5']]);
  });

  test('goes on from the bytes held, a cap at a time', () => {
    const pieces = ['B', 'C', 'D'].map((blob) => ({ blob, offset: 0, length: 8 }));
    expect(plan([{ digest: 'x', size: 24, held: 11, pieces }], 5)).toEqual([['C 3+5', 'D 0+5', 'D 5+3']]);
  });
});

describe("a proxy's trees", () => {
  const folder = scratch();
  const trees = new Trees(folder);
  const listing = (part: string) => readdirSync(join(folder, 'current', part), { recursive: true }).sort();

  function manifestOf(files: object) {
    const entry = ([path, text]) => ({
      path,
      size: text.length,
      digest: sha256(text),
      pieces: [{ blob: sha256(text), offset: 0, length: text.length }],
    });
    return {
      format: 1 as const,
      serverNames: [],
      links: [],
      emptyFolders: [],
      files: Object.entries(files).map(entry),
    };
  }
  const lacking = (tree) => trees.pool.lacking(tree.files, { digests: new Set(), at: 0 });

  async function publish(files: object, minute: number) {
    const tree = manifestOf(files);
    for (const file of await lacking(tree))
      trees.pool.append(file, Buffer.from(Object.values(files).find((text) => sha256(text) === file.digest)));
    await trees.switchTo(packManifest(tree), tree, redirection, minute * 60_000);
    await trees.clearUp(tree);
  }

  test('serve a dropped file for ten minutes, through further switches and a restart', async () => {
    await publish({ kept: 'a', 'old/kernel': 'b', later: 'c', place: 'd' }, 0);
    await publish({ kept: 'a', later: 'c', 'place/inner': 'e' }, 1);
    await publish({ kept: 'a', 'place/inner': 'e' }, 5);
    expect(listing('tree')).toEqual(['kept', 'place', 'place/inner']);

    new Trees(folder).dropExpired(10.9 * 60_000);
    expect(readFileSync(join(folder, 'current/served/old/kernel'), 'utf8')).toBe('b');
    new Trees(folder).dropExpired(11 * 60_000);
    expect(listing('served')).toEqual(['kept', 'later', 'old', 'place', 'place/inner']);

    await publish({ kept: 'a' }, 16);
    expect(listing('served')).toEqual(['kept', 'place', 'place/inner']);
    expect([readdirSync(join(folder, 'files')), readdirSync(join(folder, 'trees')).length]).toEqual([
      [sha256('a')],
      1,
    ]);
  });

  test('take no file whose bytes are wrong, whether from the store or from before a power cut', async () => {
    const tree = manifestOf({ kernel: 'right' });
    const receive = async (text: string) => trees.pool.append((await lacking(tree))[0], Buffer.from(text));
    await expect(receive('wrong')).rejects.toMatchObject({ code: 'Corrupt' });

    writeFileSync(trees.pool.pathOf(sha256('right')), '\0\0');
    await expect(receive('ght')).rejects.toMatchObject({ code: 'Unavailable' });
    writeFileSync(trees.pool.pathOf(sha256('right')), '\0\0\0\0\0');
    expect([await receive('ri'), await receive('ght'), await lacking(tree)]).toEqual([false, true, []]);
  });
});
