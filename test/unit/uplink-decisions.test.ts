import {
  isTarballCurrent,
  uplinkProblemOf,
  viewOfAddresses,
  withFormerNames,
} from '../../model/fleet/addresses';
import { isResolverReadDue, nameServersIn } from '../../model/nodes/resolver';
import { candidatesOf, chooseUplink, uplinkReport } from '../../model/sites/uplinks';

const [OLD, NEW, SECOND] = ['old.test:7443', 'new.test:7443', 'second.test:7443'];
const [SQUID, TYPO] = ['http://ann:hush@squid.test:3128', 'http://ann:hush@squib.test:3128'];

/** One review, in a network where `answers` says which uplinks work. */
function review(state, wanted, answers: (address: string, httpProxy: string | null) => boolean) {
  const before = { ...state, wanted: { digest: '', ...wanted } };
  const proofs = candidatesOf(before).map(({ httpProxy, addresses }) => ({
    httpProxy,
    addresses: addresses.filter((each) => answers(each, httpProxy)),
    failed: addresses
      .filter((each) => !answers(each, httpProxy))
      .map((address) => ({ address, problem: 'Silent. '.repeat(100) })),
  }));
  const chosen = chooseUplink(before, proofs);
  if (chosen) uplinkReport.parse(chosen.report);
  return chosen;
}

describe('a site', () => {
  test('moves to a new address that answers, and keeps the old one as a fallback', () => {
    expect(review({ gateways: [OLD] }, { addresses: [NEW] }, () => true)).toMatchObject({
      state: { gateways: [NEW], fallbacks: { addresses: [OLD] } },
      report: { address: NEW, proved: [NEW], failed: [] },
    });
  });

  test('stays where it is if the new address does not answer, and that is a problem', () => {
    const { state, report } = review({ gateways: [OLD] }, { addresses: [NEW] }, (address) => address === OLD);
    expect(state.gateways).toEqual([OLD]);
    expect(uplinkProblemOf(report, [NEW])).toMatch(
      /^It reaches the server only at the former address old.test/,
    );
    expect(uplinkProblemOf(report, [OLD])).toBeUndefined();
  });

  test('stays with its own server among several, and one that is down is no problem', () => {
    const { report } = review(
      { gateways: [SECOND] },
      { addresses: [OLD, NEW, SECOND] },
      (each) => each !== OLD,
    );
    expect(report).toMatchObject({ address: SECOND, proved: [SECOND, NEW], failed: [{ address: OLD }] });
    expect(uplinkProblemOf(report, [OLD, NEW, SECOND])).toBeUndefined();
  });

  test('chooses nothing when nothing answers', () => {
    expect(review({ gateways: [OLD] }, { addresses: [NEW] }, () => false)).toBeUndefined();
  });

  test.each([
    ['keeps the HTTP proxy of its join if the server names none', SQUID, undefined, SQUID, false],
    ['takes one that works', undefined, SQUID, SQUID, false],
    ['drops it if told to', SQUID, null, undefined, false],
    ['keeps it in place of a typo', SQUID, TYPO, SQUID, true],
    ['stays direct in place of a typo', undefined, TYPO, undefined, true],
  ])('%s', (_, httpProxy, wanted, after, failed) => {
    const { state, report } = review(
      { gateways: [OLD], httpProxy },
      { addresses: [OLD], httpProxy: wanted },
      (_, through) => through !== TYPO,
    );
    expect([state.httpProxy, uplinkProblemOf(report, [OLD]) !== undefined]).toEqual([after, failed]);
    expect(JSON.stringify(report)).not.toContain('hush');
  });

  test('keeps a bounded number of fallbacks, and never one that has not worked', () => {
    let state = { gateways: [OLD] };
    for (let round = 0; round < 20; round++) {
      const wanted = { addresses: [NEW, `${round}.test:1`], httpProxy: `http://${round}.test:2` };
      ({ state } = review(state, wanted, (address) => address !== NEW));
    }
    expect(state.fallbacks).toEqual({
      addresses: [18, 17, 16, 15, 14, 13, 12, 11].map((round) => `${round}.test:1`),
      httpProxies: ['http://18.test:2', 'http://17.test:2'],
    });
  });
});

describe('the server', () => {
  const site = (name: string, ...proved: string[]) => ({
    site: name,
    uplink: proved.length > 0 ? { address: proved[0], proved, failed: [] } : undefined,
  });
  const neededBy = (advertised, ...sites) =>
    viewOfAddresses(advertised, ['new.test', 'old.test'], sites).addresses.find(({ address }) =>
      address.startsWith('old.test'),
    ).neededBy;

  test('says which sites still need an address', () => {
    expect(neededBy([NEW], site('moved', NEW), site('off', OLD), site('old-image'))).toEqual([
      'off',
      'old-image',
    ]);
    expect(neededBy([NEW], site('moved', NEW))).toEqual([]);
    expect(neededBy([NEW, OLD], site('both', OLD, NEW), site('one', OLD))).toEqual(['one']);
    expect(neededBy([NEW], site('two-former', OLD, SECOND))).toEqual(['two-former']);
  });

  test("keeps the gateway's latest 32 names", () => {
    const names = Array.from({ length: 40 }, (_, index) => `${index}.test`);
    const kept = names.reduce((certified, name) => withFormerNames([name], certified), []);
    expect(kept).toEqual(names.slice(8).reverse());
  });

  test('packs a tarball again for other addresses, but not for another order', () => {
    const packed = { roots: 'a', gateways: [OLD, NEW] };
    expect([[NEW, OLD], [NEW]].map((each) => isTarballCurrent(packed, 'a', each))).toEqual([true, false]);
    expect(isTarballCurrent(packed, 'b', [OLD, NEW])).toBe(false);
  });
});

describe("a node reads its host's resolver", () => {
  test.each([
    ['not every minute while all is well', 60, undefined, false],
    ['every quarter of an hour', 900, undefined, true],
    ['not for a moment of trouble', 600, 4, false],
    ['after ten seconds of trouble', 600, 10, true],
    ['less often as the trouble lasts', 30, 200, false],
    ['at least every two minutes in trouble', 120, 86400, true],
  ])('%s', (_, since, trouble, due) => {
    expect(isResolverReadDue(since * 1000, trouble && trouble * 1000)).toBe(due);
  });

  test('and finds its name servers', () => {
    expect(
      nameServersIn('# nameserver 192.0.2.1\nnameserver\t192.0.2.2\nnameserver\nsearch a\nnameserver ::1'),
    ).toEqual(['192.0.2.2', '::1']);
  });
});
