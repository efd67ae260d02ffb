import { nodesNeeded } from '../../model/fleet/restore';
import { placementOf } from '../../model/nodes/check-in';
import { pauseBefore, refusalOf } from '../../model/nodes/join';
import { stateOfNode } from '../../model/nodes/contact';
import { stepsAsMarkdown } from '../../model/operations/steps';
import { completeSpec, renewalsFor } from '../../model/proxies/plan';
import { checkClock } from '../../model/sites/clock';

describe('a claim on a join', () => {
  const offer = { invitation: 'i', attempt: 2, expiresAt: 1000 };
  const key = { by: 'key', invitation: 'i', attempt: 2, keyDigest: 'k' };
  const certificate = { by: 'certificate', incarnation: 'c' };

  test.each([
    ['wins while its secret is open', key, { offer }, 999, undefined],
    ['is too late at the moment of expiry', key, { offer }, 1000, 'SecretExpired'],
    ["is too late with an earlier attempt's secret", { ...key, attempt: 1 }, { offer }, 0, 'SecretExpired'],
    ["is refused with another join's secret", { ...key, invitation: 'j' }, { offer }, 0, 'SecretExpired'],
    ['is too late between attempts', key, {}, 0, 'SecretExpired'],
    ['may be repeated by the winner after expiry', key, { winner: key }, 5000, undefined],
    ['loses to an earlier key', { ...key, keyDigest: 'other' }, { offer, winner: key }, 0, 'SecretUsed'],
    ['loses to a returning certificate', key, { offer, winner: certificate }, 0, 'SecretUsed'],
    ['needs no secret with a valid certificate', certificate, {}, 5000, undefined],
    ['is heard only once from a certificate', certificate, { winner: certificate }, 0, 'SecretUsed'],
  ])('%s', (_, claim, contest, now, code) => {
    expect(refusalOf(claim, { node: 'n1', ...contest }, now)?.code).toBe(code);
  });
});

test('the pause between secrets doubles, up to five minutes', () => {
  expect([2, 3, 4, 9, 10, 20].map((attempt) => pauseBefore(attempt) / 1000)).toEqual([
    2, 4, 8, 256, 300, 300,
  ]);
});

test('a clock may be five minutes out, and past that the error gives the offset', () => {
  expect(() => checkClock(300_000, 0)).not.toThrow();
  expect(() => checkClock(301_000, 0)).toThrow("clock is 5m1s ahead of the server's");
  expect(() => checkClock(0, 90_000_000)).toThrow("clock is 1d1h behind the server's");
});

test.each([
  ['joining', undefined, 'open', undefined],
  ['failed', undefined, 'failed', undefined],
  ['ready', 9, 'done', undefined],
  ['ready', 0, 'failed', 7],
  ['offline', 0, 'done', 6],
])(
  'at minute 10 a node is %s if it joined at %s, its last join is %s and it was heard at %s',
  (state, joined, join, heard) => {
    const at = (minute) => (minute === undefined ? undefined : new Date(minute * 60_000).toISOString());
    expect(
      stateOfNode({ joinedAt: at(joined), join: { state: join } }, heard && { at: at(heard) }, 600_000),
    ).toBe(state);
  },
);

describe('a proxy that a node reports', () => {
  const assigned = { assigned: true, retired: false };
  const retired = { assigned: false, retired: true };
  const neither = { assigned: false, retired: false };

  test.each([
    ['stays if the record gives it to that node', [assigned], true, 'here'],
    ['stays, to be exchanged, if it has been given new keys there', [retired], true, 'here'],
    ['goes if it was removed or moved', [retired], false, 'withdrawn'],
    [
      'stays if the record lacks it or names another node, and it was not retired',
      [neither],
      false,
      'unknown',
    ],
    [
      'stays if it came back to the node under keys that the record lacks',
      [retired, neither],
      false,
      'unknown',
    ],
    ['is unknown if the record has other keys for it on that node', [neither], true, 'unknown'],
    ['stays if only its cache is left, which proves nothing', [], false, 'unknown'],
  ])('%s', (_, incarnations, recordNamesNode, placement) => {
    expect(placementOf(incarnations, recordNamesNode)).toBe(placement);
  });
});

test.each([
  [0, 1],
  [1, 1],
  [2, 2],
  [3, 2],
  [4, 2],
  [5, 3],
  [500, 250],
])('the hold after a restore of %i nodes ends when %i have checked in', (nodes, needed) => {
  expect(nodesNeeded(nodes)).toBe(needed);
});

describe("a proxy's settings", () => {
  const fqdn = 'p.example.com';
  const spec = completeSpec(
    { fqdn, node: 'n1', cnames: ['b.example.com', fqdn, 'a.example.com', 'b.example.com'] },
    { server: 'https://up' },
  );

  test('take defaults, and list each other name once', () => {
    expect(spec).toEqual({
      server: 'https://up',
      node: 'n1',
      cnames: ['a.example.com', 'b.example.com'],
      maxCacheMb: 102400,
      httpPort: 80,
      httpsPort: 443,
      tls: 'generated',
      subject: {},
      sshPort: 8022,
      allowPaths: [],
      registries: [],
      registrySecrets: [],
      tftp: false,
      tftpFrom: 'sync',
      firewall: true,
      ourCa: false,
      offline: '7d',
      uyuni: false,
      labels: {},
    });
  });

  test('keep what a change leaves out', () => {
    expect(completeSpec({ fqdn, maxCacheMb: 5, node: undefined }, spec)).toEqual({ ...spec, maxCacheMb: 5 });
  });

  test('may name a parent on the same host only at another port', () => {
    expect(() => completeSpec({ fqdn, server: 'http://a.example.com' }, spec)).toThrow(
      'is this proxy itself',
    );
    expect(completeSpec({ fqdn, server: `https://${fqdn}:8443` }, spec).server).toBe(`https://${fqdn}:8443`);
  });

  test('need two different ports', () => {
    expect(() => completeSpec({ fqdn, httpPort: 443 }, spec)).toThrow(
      'httpsPort: must differ from httpPort, 443',
    );
  });

  test.each([
    ['a new parent keeps its keys', spec, { server: 'https://other' }, false, false],
    ['new names need a new certificate', spec, { cnames: [] }, false, true],
    ['leaving a host needs all keys new', spec, { node: 'n2' }, true, true],
    ['so does coming to a first node', { ...spec, node: undefined }, { node: 'n2' }, true, true],
  ])('%s', (_, before, change, identity, certificate) => {
    expect(renewalsFor(before, { ...before, ...change })).toMatchObject({ identity, certificate });
  });
});

test("a site's words stay text in the Temporal UI", () => {
  const steps = [{ label: 'Start', state: 'failed', note: '[click](https://x)\n# <b>' }];
  expect(stepsAsMarkdown('Join shop_1', steps)).toBe(
    '**Join shop\\_1**\n\n- Start: \\[click\\](https://x) \\# \\<b\\> (failed)',
  );
});
