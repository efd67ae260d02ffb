import fc from 'fast-check';
import { execFileSync } from 'node:child_process';
import { needsRecovery, recoveryOf } from '../../api/web/page/clusters/recovery';
import { addressOf, placeOf } from '../../api/web/page/data/addresses';
import { commandOf } from '../../api/web/page/forms/command';
import { faultsIn } from '../../api/web/page/forms/faults';
import { bodyOf, changesIn } from '../../api/web/page/forms/fields';
import { placeOfCommand } from '../../api/web/page/kit/command-places';
import { SETTING_FIELDS } from '../../api/web/page/proxies/settings-form';
import { matcherOf } from '../../model/fleet/search';
import { callOf } from '../../model/operations/routes';

const SEEDED = { seed: 1, numRuns: 200 };

describe('a form', () => {
  const initial = { tls: 'generated', labels: 'a=1, b=2', cnames: 'x.test', email: 'a@b.test', salt: 'true' };

  test.each([
    ['nothing that is unchanged', { labels: ' a=1, b=2 ' }, {}, ''],
    [
      'only the labels that differ',
      { labels: 'b=2 c = 3' },
      { labels: { a: null, c: '3' } },
      '--label a- --label c=3',
    ],
    ['an emptied list', { cnames: '' }, { cnames: [] }, '--unset cname'],
    ['an emptied setting', { email: ' ' }, { email: null }, '--unset email'],
    ['a switch', { salt: 'false', tftp: 'true' }, { salt: false, tftp: true }, '--no-salt --tftp'],
    [
      'a part of the subject',
      { 'subject.city': 'St Ives' },
      { subject: { city: 'St Ives' } },
      "--city 'St Ives'",
    ],
    [
      'no field that is hidden',
      { tls: 'none', 'subject.city': 'Ely', password: 'x' },
      { tls: 'none' },
      '--tls none',
    ],
    [
      'a password whole, and shows it nowhere',
      { tls: 'own', password: ' x ' },
      { tls: 'own', password: ' x ' },
      '--tls own --password-file FILE',
    ],
    [
      'a login, and shows it without its password',
      { httpProxy: 'ann:p@ss@squid:3128' },
      { httpProxy: 'ann:p@ss@squid:3128' },
      '--http-proxy ann:PASSWORD@squid:3128',
    ],
  ])('sends %s', async (_, typed, body, flags) => {
    const changes = changesIn(SETTING_FIELDS, { ...initial, ...typed }, initial);
    expect([await bodyOf(changes), commandOf([], changes)]).toEqual([body, `beachhead ${flags}`.trim()]);
  });

  test.each([
    ['cnames.1: "b" is not fully qualified', 'cnames', '"b" is not fully qualified.'],
    ['subject.country: must be two letters', 'subject.country', 'Must be two letters.'],
    ['labels.tier: "" must be a word', 'labels', 'tier: "" must be a word.'],
    [
      'Port 69 is in use. Free it, or leave TFTP out with --no-tftp.',
      'tftp',
      'Port 69 is in use. Free it, or leave TFTP out with “TFTP” set to Off.',
    ],
    [
      'It exists, with cnames a, not b; httpPort 80, not 81.',
      undefined,
      'It exists, with “Other names” a, not b; “HTTP port” 80, not 81.',
    ],
    ['server: "--ca httpPort" is no URL', 'server', '"--ca httpPort" is no URL.'],
    ['Run "beachhead proxy set x --cert FILE".', undefined, 'Run "beachhead proxy set x --cert FILE".'],
  ])('places the fault %s', (message, field, shown) => {
    expect(faultsIn({ code: 'InvalidInput', message }, SETTING_FIELDS)).toEqual([{ field, message: shown }]);
  });

  test.each([
    ['PEM from Windows', Buffer.from('\uFEFF-----BEGIN X-----\r\n'), /^-----BEGIN X-----\r?\n$/],
    ['PEM from PowerShell', Buffer.from('\uFEFF-----BEGIN X-----\n', 'utf16le'), /^-----BEGIN X-----\n$/],
    ['DER', Buffer.from([0x30, 0x82, 0xff]), /^MIL\/$/],
  ])('sends a file of %s', async (_, bytes, sent) => {
    const changes = changesIn(SETTING_FIELDS, { tls: 'own', certificate: [new File([bytes], 'file')] });
    expect((await bodyOf(changes)).certificate).toMatch(sent);
  });

  test('keeps a name in its own part of the path', () => {
    const route = 'DELETE /join-requests/:name';
    expect(callOf(route, { name: '../a?b', key: 'c&d' })).toEqual({
      method: 'DELETE',
      path: '/join-requests/..%2Fa%3Fb?key=c%26d',
    });
    expect(() => callOf(route, { name: '..' })).toThrow('name: ".." is not a name');
  });
});

test("a shell reads a command's words as they were typed", () => {
  const words = fc.sample(fc.string({ unit: fc.constantFrom(...'a \'"$`\\\n;*~#!(){}|&<>é') }), SEEDED);
  const script = `beachhead() { printf '%s\\0' "$@"; }; ${commandOf(words)}`;
  expect(
    String(execFileSync('sh', ['-c', script]))
      .split('\0')
      .slice(0, -1),
  ).toEqual(words);
});

test('an address gives back any name and any filter', () => {
  const text = fc.string({ unit: 'grapheme', minLength: 1 });
  fc.assert(
    fc.property(text, text, (name, search) => {
      expect(placeOf(addressOf('node', name, { search }))).toEqual({ page: 'node', name, query: { search } });
    }),
    SEEDED,
  );
});

test.each([
  ['beachhead node logs n1 --proxy p.test', '#/proxy/p.test?tab=logs'],
  ['beachhead node logs n1', '#/node/n1?tab=logs'],
  ['beachhead node add n1 --replace', '#/node/n1?do=replace'],
  ["beachhead operation show 'a/b'", '#/operation/a%2Fb'],
  ['beachhead upgrade n1', '#/node/n1?do=upgrade'],
  ['beachhead proxy set FQDN', undefined],
  ['beachhead node add NAME --cluster', undefined],
  ['beachhead doctor', undefined],
  ['df -h', undefined],
])('the advice %s leads to %s', (command, address) => expect(placeOfCommand(command)?.address).toBe(address));

test.each([
  ['rack=1', true],
  ['RACK == 1', true],
  ['"rack=1,tier!=test"', true],
  ['rack=10', false],
  ['rack=', true],
  ['rack=2 row=b', true],
  ['rack=1 row=b', false],
  ['bücher.example.', true],
  ['http://xn--bcher-kva.example:8080/a=b', true],
  ['http://cher-kva.example/', false],
  ['constructor=x', false],
  ['off', true],
])('the search %s finds a system: %s', (search, found) => {
  const system = {
    names: ['xn--bcher-kva.example'],
    words: ['offline'],
    labels: [{ rack: '1' }, { rack: '2', row: 'b' }],
  };
  expect(matcherOf(search)(system)).toBe(found);
});

describe('a recovery', () => {
  const manager = (name, report?) => ({
    name,
    id: name,
    role: 'manager',
    online: Boolean(report),
    host: report && { cluster: report },
  });
  const withState = { held: { clusterId: 'x' }, leaderlessFor: 60_000 };
  const shop = (members, changes = {}) => ({
    name: 'shop',
    id: 'x',
    state: 'no-quorum',
    configuration: { recoverAfter: '1m' },
    members,
    ...changes,
  });

  test.each([
    ['names the lost', shop([manager('a', withState), manager('b')]), /^cluster recover shop --lost b$/],
    [
      'waits for recoverAfter',
      shop([manager('a', { ...withState, leaderlessFor: 30_000 })]),
      /planned in 31s/,
    ],
    ['needs a manager that answers', shop([manager('a')], { state: 'recovering' }), /^No manager answers/],
    ['needs a state or a backup', shop([manager('a', {})]), /it has no backup/],
    [
      'falls back on a backup',
      shop([manager('a', {})], { lastBackup: '2026-01-01' }),
      /--from-backup latest$/,
    ],
  ])('%s', (_, cluster, expected) => {
    const recovery = recoveryOf(cluster);
    expect(typeof recovery === 'string' ? recovery : recovery.requests[0].words.join(' ')).toMatch(expected);
  });

  test('is for a cluster with quorum only if all of its managers have moved', () => {
    const moved = { ...manager('a', withState), moved: { to: '192.0.2.9', rejoins: false } };
    const needs = (members) => needsRecovery(shop(members, { state: 'degraded' }));
    expect([needs([moved]), needs([moved, manager('b', withState)])]).toEqual([true, false]);
  });
});
