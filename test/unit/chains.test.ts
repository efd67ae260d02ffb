import { sign, X509Certificate } from 'node:crypto';
import { Authority } from '../../adapters/pki/authority';
import { checkAccepted, completeChain, pairUp, splitRoot } from '../../adapters/pki/chains';
import { algorithm, elementAt, encode, partsOf, TAG } from '../../adapters/pki/der';
import { SHA256_WITH_RSA } from '../../adapters/pki/keys';
import { readUserSupplied } from '../../adapters/pki/user-supplied';
import { certificate, clientsAccept, openssl, saved } from '../support/certificates';
import { removeScratch } from '../support/shell';

afterAll(removeScratch);

const NAME = 'shop.corp.example.test';
const BOTH = { curl: true, apt: true };
const PSS = ['-sigopt', 'rsa_padding_mode:pss', '-sigopt', 'rsa_pss_saltlen:digest'];

const limit = (rule: string) => ({ more: `nameConstraints=critical,${rule}` });
const within = (subject: string) => limit(`permitted;dirName:within\n[within]\n${subject}`);

function chainWith({ root = {}, issuing = {}, leaf = {} }) {
  const top = certificate('/CN=Root', root);
  const middle = certificate('/O=Corp/CN=Issuing', { issuer: top, ...issuing });
  return [certificate('/O=Corp/CN=shop', { issuer: middle, names: [NAME], ...leaf }), middle, top];
}

/** What Beachhead says of a chain, and what the real clients do with it. */
async function judge(made) {
  const pems = made.map((each) => each.certificate);
  const [{ key }] = made;
  const ours = async () => {
    const chain = completeChain(
      pairUp([readUserSupplied('certificate', pems.join('') + key)]),
      [],
      Date.now(),
    );
    await checkAccepted({ key, chain });
  };
  const { served, root } = splitRoot(pems);
  const refusal = await ours().catch((error) => error.message);
  return { refusal, clients: await clientsAccept(NAME, served, key, root) };
}

describe('a chain', () => {
  test.each([
    ['no limits', {}],
    ['a permitted domain', { root: limit('permitted;DNS:corp.example.test') }],
    ['a permitted domain with a leading dot', { issuing: limit('permitted;DNS:.example.test') }],
    ['another domain excluded', { issuing: limit('excluded;DNS:lab.example.test') }],
    [
      'a permitted wildcard',
      { root: limit('permitted;DNS:corp.example.test'), leaf: { names: ['*.corp.example.test'] } },
    ],
    [
      'a permitted address',
      { issuing: limit('permitted;IP:10.0.0.0/255.0.0.0'), leaf: { names: [NAME, '10.1.2.3'] } },
    ],
    ['a permitted directory name', { root: within('O=Corp') }],
    ['a path length that suffices', { root: { more: 'basicConstraints=critical,CA:TRUE,pathlen:1' } }],
    ['an issuer for servers only', { issuing: { more: 'extendedKeyUsage=serverAuth' } }],
    ['an unknown extension', { leaf: { more: '1.2.3.4=DER:05:00' } }],
  ])('with %s is accepted, as it is by the clients', async (_, options) => {
    expect(await judge(chainWith(options))).toEqual({ refusal: undefined, clients: BOTH });
  });

  test('that lacks its root is judged as far as it goes', async () => {
    const judged = (options) => {
      const [leaf, issuing] = chainWith(options);
      return checkAccepted(
        pairUp([readUserSupplied('certificate', leaf.key + leaf.certificate + issuing.certificate)]),
      );
    };
    await expect(judged({})).resolves.toBeUndefined();
    await expect(judged({ issuing: limit('permitted;DNS:other.test') })).rejects.toThrow(
      'permits only other.test',
    );
  });

  test("that is a server's own self-signed certificate is accepted", async () => {
    expect(await judge([certificate('/CN=shop', { names: [NAME] })])).toEqual({
      refusal: undefined,
      clients: BOTH,
    });
  });

  test.each([
    [
      "a name outside the root's domain",
      { root: limit('permitted;DNS:other.test') },
      '"Root" permits only other.test',
    ],
    [
      "a name outside the issuer's domain",
      { issuing: limit('permitted;DNS:orp.example.test') },
      '"Issuing" permits only',
    ],
    ['an excluded name', { root: limit('excluded;DNS:example.test') }, '"Root" excludes example.test'],
    [
      'an alias outside',
      { root: limit('permitted;DNS:example.test'), leaf: { names: [NAME, 'shop'] } },
      'permitted subtree',
    ],
    [
      'too wide a wildcard',
      { root: limit(`permitted;DNS:${NAME}`), leaf: { names: ['*.corp.example.test'] } },
      'permitted subtree',
    ],
    [
      'an excluded address',
      { issuing: limit('excluded;IP:10.0.0.0/255.0.0.0'), leaf: { names: [NAME, '10.1.2.3'] } },
      'excludes some addresses',
    ],
    ['a subject outside', { issuing: within('O=Other') }, 'permits only some subjects'],
    ['too long a path', { root: { more: 'basicConstraints=critical,CA:TRUE,pathlen:0' } }, 'path length'],
    ['an issuer for clients only', { issuing: { more: 'extendedKeyUsage=clientAuth' } }, 'purpose'],
    [
      'an issuer that may not sign',
      { issuing: { more: 'keyUsage=critical,digitalSignature' } },
      'clients would refuse',
    ],
    ['an issuer that is no CA', { issuing: { names: ['ca.example.test'] } }, 'clients would refuse'],
    ['an expired issuer', { issuing: { days: 0 } }, '"Issuing" expired'],
    ['a weak issuer', { issuing: { kind: 'weak' } }, 'too weak'],
    ['a SHA-1 signature', { leaf: { signing: ['-sha1'] } }, 'too weak'],
    ['an unknown critical extension', { leaf: { more: '1.2.3.4=critical,DER:05:00' } }, 'critical extension'],
    [
      'a key for documents only',
      { leaf: { more: 'keyUsage=critical,nonRepudiation' } },
      'clients would refuse',
    ],
    [
      'a key that may not sign',
      { leaf: { kind: 'rsa', more: 'keyUsage=critical,keyEncipherment' } },
      'digital signatures',
    ],
  ])('with %s is refused, as it is by a client', async (_, options, cause) => {
    const { refusal, clients } = await judge(chainWith(options));
    expect(clients).not.toEqual(BOTH);
    expect(refusal).toContain(cause);
  });
});

describe.each([
  ['BMPString names', { strings: 'MASK:0x800' }],
  ['T61String and PrintableString names', { strings: 'default' }],
  [
    'unusual extensions',
    { more: '1.2.3.4=DER:03:03:00:05:00\nnsComment=Größe\nsubjectKeyIdentifier=30:03:02:01:00' },
  ],
  ['RSA with PSS signatures', { kind: 'rsa', signing: PSS }],
  ['the default salt of PSS', { kind: 'rsa', signing: [...PSS, '-sigopt', 'rsa_pss_saltlen:20'] }],
  ['no parameters for their algorithm', { kind: 'rsa' }, withoutNull],
  ['RSA-PSS keys', { kind: 'pss', signing: PSS }],
  ['Ed25519 keys', { kind: 'ed25519' }],
])('certificates with %s', (_, options, ...changes) => {
  const root = certificate('/C=DE/O=Müller+OU=IT/CN=Behörde', options);
  const plain = certificate('/L=Köln/CN=shop', { kind: 'rsa', ...options, issuer: root, names: [NAME] });
  const leaf = changes.reduce((made, change) => change(made, root), plain);
  const pfx = [
    'pkcs12',
    '-export',
    '-in',
    leaf.crt,
    '-inkey',
    leaf.keyFile,
    '-certfile',
    root.crt,
    '-passout',
    'pass:sésame',
  ];

  test('are read byte for byte from every kind of file', () => {
    const files = [
      openssl(...pfx),
      openssl(...pfx, '-legacy'),
      openssl(...pfx, '-keypbe', 'NONE', '-certpbe', 'NONE'),
      openssl('crl2pkcs7', '-nocrl', '-certfile', leaf.crt, '-certfile', root.crt, '-outform', 'der'),
      // Streaming gives BER's indefinite lengths, as Java writes them.
      openssl(
        'cms',
        '-sign',
        '-in',
        saved('text'),
        '-stream',
        '-nodetach',
        '-outform',
        'der',
        '-nocerts',
        ...signer(),
        '-certfile',
        saved(leaf.certificate + root.certificate),
      ),
    ];
    for (const file of files) {
      const read = readUserSupplied('certificate', file, 'sésame');
      const { key, chain } = pairUp(
        read.keys.length > 0 ? [read] : [read, readUserSupplied('key', leaf.key)],
      );
      expect([key, ...chain.map(String)]).toEqual([leaf.key, leaf.certificate, root.certificate]);
    }
  });

  test('sign what clients accept, when imported as a CA', async () => {
    const { certificate: served, key } = await new Authority(root.certificate, root.key).issueServer([NAME]);
    expect(await clientsAccept(NAME, served, key, root.certificate)).toEqual(BOTH);
    expect(new X509Certificate(served).issuer).toBe(new X509Certificate(root.certificate).subject);
  });
});

/** RFC 4055 lets a CA leave out the NULL after the algorithm's name. OpenSSL accepts that, and never writes it. */
function withoutNull(leaf, issuer) {
  const bare = algorithm(SHA256_WITH_RSA);
  const fields = partsOf(partsOf(elementAt(new X509Certificate(leaf.certificate).raw))[0]);
  const contents = encode(TAG.sequence, ...fields.map(({ bytes }) => bytes).with(2, bare));
  const signature = encode(TAG.bits, Buffer.of(0), sign('sha256', contents, issuer.key));
  const pem = String(new X509Certificate(encode(TAG.sequence, contents, bare, signature)));
  return { ...leaf, certificate: pem, crt: saved(pem) };
}

function signer() {
  const { crt, keyFile } = certificate('/CN=Signer');
  return ['-signer', crt, '-inkey', keyFile];
}
