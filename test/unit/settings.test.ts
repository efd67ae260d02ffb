import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { loadSettings } from '../../adapters/formats/settings-file';
import { removeScratch, scratch } from '../support/shell';

afterAll(removeScratch);

const file = join(scratch(), 'settings.yaml');
const CLEAN = 'advertise: hub.example.com:7443\ns3:\n  bucket: "2026"\n  presign: false\n';

function load(content: string | Buffer, environment = {}, flags = {}) {
  writeFileSync(file, content);
  return loadSettings({ file, fileRequired: true, environment, flags });
}

test.each([
  ['with Windows line ends and a byte-order mark', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
  ['copied from a web page', CLEAN.replaceAll(' ', '\u00a0')],
  ['as UTF-16', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  [
    'with comments and groups left empty',
    `---\n# ours\n${CLEAN}temporal:\n  # address: x\nparent:\n  server:\n`,
  ],
  ['with looser spelling', 'advertise: [" Hub.Example.com:7443"]\ns3: {bucket: 2026, presign: No}'],
])('a file %s reads like a clean one', async (_, content) => {
  const clean = await load(CLEAN);
  expect(clean).toMatchObject({
    advertise: ['hub.example.com:7443'],
    s3: { bucket: '2026', presign: false },
  });
  expect(await load(content)).toEqual(clean);
});

test('a name made of digits keeps them all', async () => {
  expect((await load('s3: {bucket: 0042, prefix: 1.10}')).s3).toMatchObject({
    bucket: '0042',
    prefix: '1.10',
  });
});

test('flags win over the environment, and that over the file', async () => {
  const environment = {
    BEACHHEAD_GATEWAY: 'env:2',
    BEACHHEAD_LISTEN: 'env:2',
    BEACHHEAD_TEMPORAL_UI_URL: 'http://ui',
  };
  expect(
    await load('listen: file:1\ngateway: file:1\ntemporal: {namespace: file}', environment, {
      listen: 'flag:3',
    }),
  ).toMatchObject({
    listen: 'flag:3',
    gateway: 'env:2',
    temporal: { namespace: 'file', uiUrl: 'http://ui' },
  });
});

test('paths are relative to the file', async () => {
  expect((await load('parent: {caFile: ca.crt}')).parent.caFile).toBe(join(dirname(file), 'ca.crt'));
});

test.each([
  ['s3: {buckett: b}', 's3: has no field "buckett"; the fields are bucket, '],
  ['s3: {endpoint: "http://s3"}', 's3.bucket: is required with s3.endpoint'],
  ['temporal: {address: "t:1", certFile: c}', 'temporal.keyFile: is required with temporal.certFile'],
  ['temporal:\n  address:\n  tls: true', 'temporal.address: is required with temporal.tls'],
  ['images: {node: "registry.test/node:1"}', 'images.node: must be pinned by digest'],
  ['s3:\n\tbucket: b', 'is not valid YAML: Tabs are not allowed as indentation at line 2'],
  ['listen: a:1\nlisten: b:2', 'is not valid YAML: Map keys must be unique at line 2'],
  ['just words', 'settings: must be an object of named fields'],
])('%j is refused: %s', async (content, message) => {
  await expect(load(content)).rejects.toThrow(message);
});
