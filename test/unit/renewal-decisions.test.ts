import { sha256 } from '../../adapters/pki/digest';
import { policyOf, sweepsTooRarely } from '../../model/certificates/lifetimes';
import {
  BACKDATING,
  jobFor,
  jobsAskedFor,
  reasonToRenew,
  renewalTime,
  statusOf,
} from '../../model/certificates/renewal-policy';
import { alertsOf, renewalRequest } from '../../model/certificates/requests';
import { statusOfKey } from '../../model/certificates/site-keys';
import { settings } from '../../model/settings';
import { parseInput } from '../../model/values/parse';
import { DAY, HOUR, MINUTE, SECOND } from '../../model/values/quantities';

const policyFor = (certificates = {}) => policyOf(parseInput(settings, { certificates }).certificates);

const LIFETIME = 90 * DAY;
const facts = (changes = {}) => ({
  fingerprint: '0'.repeat(64),
  serial: '42',
  subject: 'CN=a',
  issuer: 'CN=ca',
  names: ['a.example', 'b.example'],
  notBefore: -BACKDATING,
  notAfter: LIFETIME,
  rightIssuer: true,
  ...changes,
});
const entry = (changes = {}) => ({
  role: 'proxy',
  name: 'a.example',
  facts: facts(),
  wanted: { lifetime: LIFETIME, names: ['b.example', 'a.example'] },
  ...changes,
});
const NODE = { role: 'node', name: 'n1', wanted: { lifetime: LIFETIME } };

test.each([
  ['a young one', {}, 60 * DAY - 1, undefined],
  ['one with two thirds gone', {}, 60 * DAY, 'age'],
  ['one that outlasts a shortened lifetime', { wanted: { lifetime: 3 * DAY } }, 2 * DAY, 'age'],
  ['one from before a longer lifetime', { wanted: { lifetime: 900 * DAY } }, 60 * DAY, 'age'],
  ['one with a name too few', { facts: facts({ names: ['a.example'] }) }, 0, 'names'],
  ['one from another CA', { facts: facts({ rightIssuer: false }) }, 0, 'issuer'],
  ['none', { facts: undefined }, 0, 'missing'],
  ['a revoked one', { revoked: true }, LIFETIME, undefined],
  ['a brought one', { wanted: undefined, facts: facts({ rightIssuer: false }) }, LIFETIME, undefined],
])('the reason to renew %s', (_, changes, now, reason) => {
  expect(reasonToRenew(entry(changes), now)).toBe(reason);
});

test('certificates of one day fall due evenly over the six days before two thirds', () => {
  const days = Array.from({ length: 6000 }, (_, index) =>
    Math.floor(renewalTime(facts({ fingerprint: sha256(String(index)) }), LIFETIME) / DAY),
  );
  expect([...new Set(days)].sort()).toEqual([54, 55, 56, 57, 58, 59]);
  for (const day of new Set(days)) expect(days.filter((each) => each === day).length).toBeGreaterThan(850);
});

test('a sweep leaves an identity that is out of date to its site, and repacks a tarball with stale roots', () => {
  expect(jobFor(entry(NODE), LIFETIME)).toEqual({
    role: 'node',
    name: 'n1',
    reason: 'age',
    replaces: '0'.repeat(64),
  });
  expect(jobFor(entry(NODE), LIFETIME + 1)).toBeUndefined();
  expect(jobFor(entry({ ...NODE, retiredAt: 0, facts: facts({ rightIssuer: false }) }), 1)).toBeUndefined();
  expect(jobFor(entry(), LIFETIME + 1)).toMatchObject({ reason: 'age' });
  expect(jobFor(entry({ wanted: undefined, staleRoots: true }), 0)).toMatchObject({ reason: 'roots' });
  expect(jobFor(entry({ revoked: true, staleRoots: true }), 0)).toBeUndefined();
});

test.each([
  [{}, 0, 'valid', undefined],
  [{}, 61, 'due', undefined],
  [{}, 76, 'due', 'Its renewal is overdue'],
  [{ wanted: undefined }, 59, 'valid', undefined],
  [
    { wanted: undefined },
    61,
    'expiring',
    'expires on 1970-04-01 00:00 UTC. Replace it with "beachhead proxy set a.example',
  ],
  [{ wanted: undefined }, 91, 'expired', 'expired on'],
  [{ presented: facts({ notAfter: 30 * DAY }) }, 29, 'undelivered', 'Its successor is ready'],
  [NODE, 91, 'expired', 'returns by itself if it is online before 1970-09-28'],
  [NODE, 271, 'lapsed', 'run "beachhead node token n1"'],
  [{ ...NODE, retiredAt: DAY }, 182, 'lapsed', 'since 1970-01-02'],
  [{ ...NODE, revoked: true }, 271, 'revoked', undefined],
  [{ role: 'proxy-identity' }, 999, 'expired', undefined],
  [{ role: 'ca', name: 'fleet', wanted: undefined }, 61, 'expiring', 'cert rotate-ca fleet'],
  [{ role: 'ca', name: 'imported', wanted: undefined }, 61, 'expiring', 'cert import-ca'],
])('%j on day %i is %s', (changes, day, state, warning) => {
  const status = statusOf(entry(changes), policyFor(), day * DAY);
  expect(status).toMatchObject({ state, warning: warning && expect.stringContaining(warning) });
  expect(alertsOf(status)).toHaveLength(warning ? 1 : 0);
});

test.each([
  [[], 'no such certificate'],
  [[entry({ revoked: true })], 'is revoked. To give it new keys'],
  [[entry({ wanted: undefined })], 'proxy set a.example --cert'],
  [[entry({ wanted: undefined, withoutTls: true })], 'serves no TLS'],
])('renewing by hand says why it cannot', (entries, refusal) => {
  expect(() => jobsAskedFor('a.example', entries)).toThrow(refusal);
});

test('a name is read as people type it', () => {
  expect(parseInput(renewalRequest, { name: ' Bücher.Example. ' }).name).toBe('xn--bcher-kva.example');
  expect(parseInput(renewalRequest, { name: 'Till_1' }).name).toBe('till_1');
  expect(() => parseInput(renewalRequest, { name: '../root' })).toThrow('must be the name of a node');
  expect(() => parseInput(renewalRequest, { role: 'node' })).toThrow('name: is required with a role');
});

test('the interval and the lifetimes follow from one setting', () => {
  expect(policyFor()).toMatchObject({ every: HOUR, lifetimes: { node: 365 * DAY, 'proxy-identity': DAY } });
  expect(policyFor({ lifetime: '4m', serverLifetime: '1h' })).toMatchObject({
    every: 20 * SECOND,
    lifetimes: { node: 4 * MINUTE, proxy: 4 * MINUTE, 'proxy-identity': 4 * MINUTE, api: HOUR },
  });
  expect(sweepsTooRarely(policyFor({ lifetime: '5s' }))).toBeUndefined();
  expect(sweepsTooRarely(policyFor({ every: '9h' }))).toContain('that lasts 1d can expire');
  expect(() => policyFor({ lifetime: '90' })).toThrow(
    'certificates.lifetime: "90" must be a number with a unit',
  );
});

test.each([
  ['held', 5, 0, 'last'],
  ['offered', 6, 0, 'last'],
  ['previous', 4, 99, 'previous'],
  ['previous', 4, 100, 'superseded'],
  ['unknown', 5, 0, 'superseded'],
  ['unknown', 6, 0, 'newer'],
])('the key %s, certified at %i, is at %i %s', (keyDigest, notBefore, now, status) => {
  const record = { offered: 'offered', previous: { keyDigest: 'previous', until: 100 } };
  expect(statusOfKey({ keyDigest, notBefore }, { keyDigest: 'held', notBefore: 5 }, record, now)).toBe(
    status,
  );
});
