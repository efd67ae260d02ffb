import { completeSpec } from '../../model/proxies/plan';
import { proxyRequest } from '../../model/proxies/record';
import { challengeIn, tokenIn, tokenUrlOf } from '../../model/proxies/registry/challenges';
import { blobsOf, manifestsFor } from '../../model/proxies/registry/manifests';
import {
  locate,
  locateImage,
  readImageName,
  readRegistryRequest,
} from '../../model/proxies/registry/requests';
import { registryOf } from '../../model/proxies/registry/settings';
import { parseInput } from '../../model/values/parse';

const DIGEST = `sha256:${'a'.repeat(64)}`;

const specOf = (fields: object, base = {}) =>
  completeSpec(parseInput(proxyRequest, { fqdn: 'proxy.test', ...fields }), {
    server: 'https://up.test',
    ...base,
  });

describe("a proxy's registries", () => {
  test.each([
    ['quay.io', { name: 'quay.io', origin: 'https://quay.io', host: 'quay.io', path: '' }],
    ['Docker.io', { name: 'docker.io', origin: 'https://registry-1.docker.io', host: 'docker.io' }],
    ['index.docker.io', { name: 'docker.io', origin: 'https://registry-1.docker.io' }],
    [
      'hub=docker.io/acme',
      { name: 'hub', origin: 'https://registry-1.docker.io', host: 'docker.io', path: 'acme' },
    ],
    [
      'corp = http://R.test:5000/shop/',
      { name: 'corp', origin: 'http://r.test:5000', host: 'r.test:5000', path: 'shop' },
    ],
    ['quay.io=https://mirror.test', { origin: 'https://mirror.test', host: 'quay.io' }],
  ])('%s', (typed, registry) => {
    const { registries } = specOf({ registries: [typed] });
    expect(registryOf(registries[0])).toMatchObject(registry);
    expect(specOf({ registries }).registries).toEqual(registries);
  });

  test.each([
    [{ registries: ['r.test:5000'] }, 'or NAME=URL'],
    [{ registries: ['https://quay.io'] }, 'or NAME=URL'],
    [{ registries: ['corp'] }, 'or NAME=URL'],
    [{ registries: ['a/b=r.test'] }, 'must begin with a name'],
    [{ registries: ['library=r.test'] }, 'choose another'],
    [{ registries: ['corp=ftp://r.test'] }, 'must have a URL'],
    [{ registries: ['corp=https://r.test/v2/'] }, 'with no "/v2"'],
    [{ registries: ['corp=https://r.test/a$b'] }, 'must have a URL'],
    [{ registries: ['corp=https://ann:hunter2@r.test'] }, '"corp=https://ann:***@r.test" must have a URL'],
    [{ registries: ['corp=a.test', 'corp=b.test'] }, 'corp is given twice'],
    [{ registries: ['corp=a.test'], registrySecrets: ['corp'] }, 'must be NAME=SECRET'],
    [{ registries: ['corp=a.test'], registrySecrets: ['crop=login'] }, 'no registry named crop'],
  ])('refuse %j', (fields, reason) => expect(() => specOf(fields)).toThrow(reason));

  test.each([
    ['keep a secret when another is added', ['corp=a.test', 'quay.io'], ['corp=login']],
    ['keep it when only the path changes', ['corp=a.test/shop'], ['corp=login']],
    ['drop it when the name moves to another host', ['corp=b.test'], []],
    ['drop it when the name leaves TLS', ['corp=http://a.test'], []],
    ['drop it with the registry', [], []],
  ])('%s', (_, registries, kept) => {
    const before = specOf({ registries: ['corp=a.test'], registrySecrets: ['corp=login'] });
    expect(specOf({ registries }, before).registrySecrets).toEqual(kept);
  });
});

describe('a request', () => {
  test.each([
    ['GET /v2/', { what: 'version' }],
    [
      'HEAD /v2/a/b/manifests/1.0?ns=r.test%3A5000',
      { what: 'tag', name: 'a/b', tag: '1.0', namespace: 'r.test:5000' },
    ],
    [
      `GET /v2/a/manifests/blobs/${DIGEST.replace(':', '%3A')}`,
      { what: 'blobs', name: 'a/manifests', digest: DIGEST },
    ],
    [
      `GET /v2/a/referrers/${DIGEST}?artifactType=x&y=z`,
      { what: 'listing', name: 'a', target: `referrers/${DIGEST}?artifactType=x` },
    ],
    ['GET /v2/a/../b/manifests/1', { what: 'malformed' }],
    ['GET /v2/a/%252e%252e/b/manifests/1', { what: 'malformed' }],
    ['GET /v2/a/manifests/..', { what: 'malformed' }],
    ['GET /v2/a/blobs/md5:00', { what: 'malformed' }],
    ['GET /v2/a/blobs/uploads/1', { what: 'unsupported' }],
    ['PATCH /v2/a/manifests/1', { what: 'unsupported' }],
    ['GET /v2/repodata/repomd.xml', undefined],
  ])('%s', (line, read) =>
    expect(readRegistryRequest(...(line.split(' ') as [string, string]))).toEqual(read),
  );

  const registries = ['docker.io', 'all=https://r.test', 'shop=https://r.test/shop'].map(registryOf);
  const shown = (found) => found && `${found.registry.name} ${found.repository}`;

  test.each([
    ['all/shop/pos', undefined, 'all shop/pos'],
    ['shop/shop/pos', undefined, 'shop shop/pos'],
    ['shop/shopping', undefined, undefined],
    ['acme/pos', undefined, 'docker.io acme/pos'],
    ['all/pos', 'docker.io', 'docker.io all/pos'],
    ['shop/pos', 'r.test', 'shop shop/pos'],
    ['shopping/pos', 'r.test', 'all shopping/pos'],
    ['pos', 'other.test', undefined],
  ])('for %s with the ns %s', (name, ns, found) => expect(shown(locate(registries, name, ns))).toBe(found));

  test.each([
    ['nginx', 'docker.io library/nginx', 'latest'],
    ['docker.io/nginx:1', 'docker.io library/nginx', '1'],
    [`r.test/shop/pos:1@${DIGEST}`, 'shop shop/pos', DIGEST],
    ['proxy.test:8443/all/pos:1', 'all pos', '1'],
    ['quay.io/all/pos:1', undefined, '1'],
  ])('to warm %s', (text, found, reference) => {
    const name = readImageName(text);
    expect([shown(locateImage(registries, name, (host) => host === 'proxy.test')), name.reference]).toEqual([
      found,
      reference,
    ]);
  });

  test.each(['Shop/pos', 'https://r.test/pos', 'pos:', 'pos@sha256:1', ''])(
    'cannot name the image "%s"',
    (text) => expect(readImageName(text)).toBeUndefined(),
  );
});

describe("a registry's challenge", () => {
  const bearer = { scheme: 'bearer', realm: 'https://auth.test/token', service: 'a, "b"' } as const;

  test.each([
    ['Basic realm="Bearer realm=x"', { scheme: 'basic' }],
    ['bearer scope="repository:a:pull,push",Realm="https://auth.test/token", service="a, \\"b\\""', bearer],
    [['Basic realm="x"', 'Bearer realm=https://auth.test/token'], { ...bearer, service: undefined }],
    ['Negotiate', undefined],
    [undefined, undefined],
  ])('%j', (header, challenge) => expect(challengeIn(header)).toEqual(challenge));

  test('leads to a token for pulling one repository, and never out of TLS', () => {
    expect(tokenUrlOf(bearer, 'https://r.test', 'a/b').searchParams.getAll('scope')).toEqual([
      'repository:a/b:pull',
    ]);
    expect(tokenUrlOf({ ...bearer, realm: 'http://auth.test' }, 'https://r.test', 'a')).toBeUndefined();
  });

  test.each([
    ['{"token":"a"}', { token: 'a', lifetime: 50_000 }],
    ['{"token":"","access_token":"b","expires_in":300}', { token: 'b', lifetime: 290_000 }],
    ['{"token":"a\\r\\nb"}', undefined],
    ['<html>', undefined],
  ])('is answered with %s', (body, token) => expect(tokenIn(body)).toEqual(token));
});

describe('a warming', () => {
  const entry = (digest: string, os: string, architecture: string, about?: string) => ({
    digest,
    size: 1,
    platform: { os, architecture },
    annotations: about && { 'vnd.docker.reference.digest': about },
  });
  const index = [
    entry('amd', 'linux', 'amd64'),
    entry('arm', 'linux', 'arm'),
    entry('windows', 'windows', 'amd64'),
    entry('about amd', 'unknown', 'unknown', 'amd'),
  ];

  test.each([
    [undefined, ['amd', 'arm', 'about amd']],
    [['x86_64'], ['amd', 'about amd']],
    [['armv7hl'], ['arm']],
    [['s390x'], []],
  ])('for %j takes %j of an index', (named, chosen) =>
    expect(manifestsFor(index, named).map(({ digest }) => digest)).toEqual(chosen),
  );

  test('leaves out a layer that engines fetch from elsewhere', () => {
    const layers = [
      { digest: 'foreign', size: 1, urls: ['https://other.test'] },
      { digest: 'own', size: 1 },
    ];
    expect(blobsOf({ schemaVersion: 2, layers })).toEqual([layers[1]]);
  });
});
