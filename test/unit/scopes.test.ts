import { BeachheadError } from '../../model/errors';
import { afterLabelling, checkNameIsFree } from '../../model/fleet/confinement';
import { masked } from '../../model/fleet/masking';
import { refusalOf } from '../../model/fleet/permissions';
import { Scope } from '../../model/fleet/scope';
import { groupsIn, nameIn, personIn } from '../../model/fleet/single-sign-on';
import { settings } from '../../model/settings';
import { parseInput } from '../../model/values/parse';

const NORTH = { region: 'north' };
const SOUTH = { region: 'south' };

function scope({ nodes = {}, proxies = {}, clusters = {} }, selector = 'region=north') {
  const [n, p, c] = [nodes, proxies, clusters].map((each) => new Map(Object.entries(each)));
  return new Scope(selector, { nodes: n, proxies: p, clusters: c });
}

test('a route that the table lacks is refused to an admin too', () => {
  for (const route of ['GET /new', 'constructor'])
    expect(refusalOf({ name: 'local', role: 'admin' }, route)).toMatchObject({ code: 'Refused' });
});

describe('within region=north', () => {
  test.each([
    ['a proxy that has the label from its node', NORTH, {}, [true, true]],
    ['a proxy with the label, on a node with none', {}, NORTH, [false, true]],
    ["neither, if the proxy is another region's", NORTH, SOUTH, [false, false]],
    ["neither, if the node is another region's", SOUTH, NORTH, [false, false]],
    ["neither, if the node's labels cannot be read", undefined, NORTH, [false, false]],
  ])('is %s', (_, ofNode, labels, expected) => {
    const north = scope({ nodes: { n: ofNode }, proxies: { p: { node: 'n', labels } } });
    expect([north.has({ kind: 'node', name: 'n' }), north.has({ kind: 'proxy', name: 'p' })]).toEqual(
      expected,
    );
  });

  test('is a cluster only if all of its nodes are, and a damaged one may have any node', () => {
    const nodes = { a: NORTH, b: NORTH, c: SOUTH };
    const north = scope({ nodes, clusters: { own: ['a'], wide: ['b', 'c'] } });
    expect(['own', 'wide'].map((name) => north.has({ kind: 'cluster', name }))).toEqual([true, false]);
    expect(['a', 'b'].map((name) => north.isInSharedCluster(name))).toEqual([false, true]);
    expect(scope({ nodes, clusters: { damaged: undefined } }).isInSharedCluster('a')).toBe(true);
  });

  test("is not the name that another region's cluster waits for", () => {
    const north = scope({ clusters: { waiting: ['first'] } });
    expect(() => checkNameIsFree(north, { kind: 'node', name: 'first' })).toThrow('is taken');
  });
});

test('a selector that only excludes has nothing that is missing or damaged, and not the server', () => {
  const others = scope({ nodes: { bare: {}, damaged: undefined } }, 'region!=south');
  expect(['bare', 'damaged', 'missing'].map((name) => others.has({ kind: 'node', name }))).toEqual([
    true,
    false,
    false,
  ]);
  expect(others.has({ kind: 'server', name: 'server' })).toBe(false);
});

test("a node's other labels may change", () => {
  const after = afterLabelling(scope({ nodes: { n: NORTH } }), [['n', { rack: '1' }]]);
  expect(after.has({ kind: 'node', name: 'n' })).toBe(true);
});

describe('a sentence', () => {
  const north = scope({
    nodes: { shop1: NORTH, shop: SOUTH },
    proxies: {
      'own.example.com': { node: 'shop1', server: 'https://hub.example.com' },
      'hub.example.com': {},
      'their.example.com': { cnames: ['alias.example.com'] },
    },
  });

  test.each([
    ['shop is offline, and shop1 is not.', '(another site) is offline, and shop1 is not.'],
    ['See https://alias.example.com:443/a.', 'See https://(another site):443/a.'],
    ['beachhead-proxy-their.example.com has it', '(another site) has it'],
    ['own.example.com cannot reach hub.example.com', 'own.example.com cannot reach hub.example.com'],
  ])('%j reads %j', (message, expected) => {
    expect(masked(north, { warnings: [message], labels: { kind: 'shop' } })).toEqual({
      warnings: [expected],
      labels: { kind: 'shop' },
    });
  });
});

describe('single sign-on', () => {
  const oidc = {
    issuer: 'https://id.example.com/realms/a/',
    clientId: 'c',
    groups: [{ group: 'it', role: 'Admin' }],
  };
  const parsed = (changes: object) =>
    parseInput(settings, { oidc: { ...oidc, ...changes } }, 'settings').oidc;

  test.each([
    [{ groups: ['it'] }, 'groups'],
    [{ groups: 'it' }, 'groups'],
    [{ realm_access: { roles: ['it'] } }, 'realm_access.roles'],
    [{ 'https://example.com/groups': ['it'] }, 'https://example.com/groups'],
  ])('finds the groups in %j', (claims, claim) => {
    expect(groupsIn(claims, claim)).toEqual(['it']);
  });

  test.each([
    [{ sub: '1', email: 'A@b.c' }, 'a@b.c'],
    [{ sub: '1', email: 'local' }, '1@id.example.com'],
    [{ sub: '1', email: 'a@b.c', email_verified: 'false' }, '1@id.example.com'],
    [{ sub: '1', preferred_username: 'a@b.c\u001b' }, 'a@b.c@id.example.com'],
  ])('names %j as %s', (claims, name) => {
    expect(nameIn(claims, oidc.issuer)).toBe(name);
  });

  test('says when the provider sent no groups at all', () => {
    const refusal = personIn({ sub: '1' }, parsed({}));
    expect(refusal).toBeInstanceOf(BeachheadError);
    expect(refusal.message).toContain('oidc.groupsClaim');
  });

  test("keeps the issuer's final slash, and reads the groups from a variable", () => {
    expect(parsed({ groups: JSON.stringify(oidc.groups) })).toMatchObject({
      issuer: oidc.issuer,
      groups: [{ group: 'it', role: 'admin' }],
    });
  });

  test.each([
    [{ issuer: 'http://id.example.com' }, 'https://'],
    [{ groups: undefined }, 'oidc.groups: is required'],
    [{ groups: [{ group: 'it', role: 'uploader' }] }, 'must be viewer, operator or admin'],
    [{ groups: [{ group: 'it', role: 'admin', selectors: 'a=b' }] }, 'selectors'],
    [{ clientSecret: 'hush' }, 'clientSecret'],
  ])('refuses the settings %j', (changes, words) => {
    expect(() => parsed(changes)).toThrow(words);
  });
});
