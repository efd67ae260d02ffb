import { join } from 'node:path';
import { Authority } from '../../adapters/pki/authority';
import { fingerprintOf } from '../../adapters/pki/certificates';
import { MasterKey } from '../../adapters/pki/sealing';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { Fleet } from '../../adapters/store/fleet';
import { settings } from '../../model/settings';
import { certificate, clientsAccept } from '../support/certificates';
import { stopEverything, TestServer } from '../support/server';
import { tarballOf } from '../support/site';

const [INSIDE, OUTSIDE, ALIASED] = ['a.corp.example.test', 'b.other.test', 'c.corp.example.test'];
const PARENT = ['--server', 'up.example.test'];
const LIMITED = 'nameConstraints=critical,permitted;DNS:corp.example.test';

const root = certificate('/CN=Corp Root');
const limited = certificate('/CN=Corp Issuing', { issuer: root, more: LIMITED });
const importing = (ca, above = root) => [
  'cert',
  'import-ca',
  '--cert',
  ca.crt,
  '--key',
  ca.keyFile,
  '--ca',
  above.crt,
];

let server: TestServer;
/** Writes to the store without the API's checks, as releases before them did. */
let fleet: Fleet;

beforeAll(async () => {
  server = await new TestServer().start();
  const master = new MasterKey(Buffer.from(server.file('master.key').trim(), 'hex'));
  fleet = await Fleet.open(new DirectoryStore(join(server.data, 'store')), master, settings.parse({}));
  await Promise.all(
    [[INSIDE], [OUTSIDE], [ALIASED, '--cname', 'alias.other.test']].map((words) =>
      server.json('proxy', 'add', ...words, ...PARENT),
    ),
  );
});
afterAll(stopEverything);

async function refusalOf(words: string[]) {
  const before = server.recordFiles();
  const { status, stderr } = await server.cli(words);
  expect(status).not.toBe(0);
  expect(server.recordFiles()).toEqual(before);
  return stderr;
}

/** The chain in a proxy's tarball, which curl and apt must accept. */
async function accepted(fqdn: string) {
  const { ca_crt: ca, httpd } = await tarballOf(server, fqdn);
  expect(await clientsAccept(fqdn, httpd.server_crt, httpd.server_key, ca)).toEqual({
    curl: true,
    apt: true,
  });
  return httpd.server_crt;
}

// One story: each test goes on from the state that the last one left.
test('an import is refused if it would break proxies, and names them', async () => {
  const refusal = await refusalOf(importing(limited));
  expect(refusal).toContain(`${OUTSIDE}, ${ALIASED} (alias.other.test)`);
  expect(refusal).toMatch(/permits only corp\.example\.test.*--our-ca/);
  expect(refusal).not.toContain(INSIDE);
});

test('an import is refused if clients accept nothing that the CA signs', async () => {
  const last = certificate('/CN=Last', { more: 'basicConstraints=critical,CA:TRUE,pathlen:0' });
  expect(await refusalOf(importing(certificate('/CN=Below', { issuer: last }), last))).toContain(
    'path length',
  );
});

test("a user's certificate outside its issuer's constraints is refused", async () => {
  const { crt, keyFile } = certificate('/CN=b', { issuer: limited, names: [OUTSIDE] });
  const files = ['--cert', crt, '--key', keyFile, '--ca', limited.crt, '--ca', root.crt];
  expect(await refusalOf(['proxy', 'set', OUTSIDE, ...files])).toContain('permits only corp.example.test');
});

describe('with such a CA in the store', () => {
  beforeAll(() => fleet.authorities.importServing(limited.certificate + root.certificate, limited.key));

  test('a sweep moves the proxies that it can, keeps the certificates of the others, and shows why', async () => {
    const before = await accepted(OUTSIDE);
    await server.cli(['cert', 'renew']);
    expect(await accepted(INSIDE)).toContain(limited.certificate);
    expect(await accepted(OUTSIDE)).toBe(before);
    expect((await server.certificateStatus('proxy', OUTSIDE)).failure).toMatch(
      /cannot certify b\.other\.test.*--our-ca/,
    );
    expect((await server.certificateStatus('proxy', ALIASED)).failure).toContain('alias.other.test');

    await server.json('proxy', 'set', OUTSIDE, '--max-cache', '500');
    expect(await accepted(OUTSIDE)).toBe(before);
  });

  test('a proxy or an alias that it cannot certify is refused, and the advice works', async () => {
    expect(await refusalOf(['proxy', 'add', 'd.other.test', ...PARENT])).toMatch(
      /cannot certify d\.other\.test.*--our-ca/,
    );
    expect(await refusalOf(['proxy', 'set', INSIDE, '--cname', 'e.other.test'])).toContain(
      'cannot certify e.other.test',
    );
    await server.json('proxy', 'set', OUTSIDE, '--our-ca');
    expect(await server.certificateStatus('proxy', OUTSIDE)).toMatchObject({ state: 'valid' });
    expect(await fleet.renewalFailures.names()).toEqual([`proxy/${ALIASED}`]);
  });

  test('a stored certificate that clients refuse is shown, and replaced once a CA can', async () => {
    const issuer = new Authority(limited.certificate + root.certificate, limited.key);
    const { certificate: pem, key } = await issuer.issueServer([ALIASED, 'alias.other.test']);
    const record = await fleet.proxies.get(ALIASED);
    const sealedKey = fleet.master.sealText(`serving-key/${ALIASED}`, key);
    record.current.certificate = { pem, sealedKey, root: root.certificate, fingerprint: fingerprintOf(pem) };
    await fleet.proxies.put(ALIASED, record);
    expect(await server.certificateStatus('proxy', ALIASED)).toMatchObject({
      state: 'refused',
      warning: expect.stringContaining('permits only corp.example.test'),
    });

    // The same name and key, so the stored certificates look like its own, and only their chains are out of date.
    const widened = certificate('/CN=Corp Issuing', { issuer: root, sameKeyAs: limited });
    await server.json(...importing(widened));
    await server.json('cert', 'renew');
    for (const fqdn of [INSIDE, ALIASED]) expect(await accepted(fqdn)).toContain(widened.certificate);
  });
});
