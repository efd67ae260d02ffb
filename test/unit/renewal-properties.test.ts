import fc from 'fast-check';
import { policyOf } from '../../model/certificates/lifetimes';
import { BACKDATING, jobFor, reasonToRenew, renewalTime } from '../../model/certificates/renewal-policy';
import { settings } from '../../model/settings';
import { parseInput } from '../../model/values/parse';
import { holds, oneOf } from '../support/properties';

const seconds = fc.oneof(fc.integer({ min: 5, max: 600 }), fc.integer({ min: 5, max: 10 * 365 * 86_400 }));
const share = fc.double({ min: 0, max: 1.5, noNaN: true });

const certificates = fc
  .record({
    issuedAt: fc.integer({ min: 1e12, max: 3e12 }),
    seconds,
    digest: fc.uint8Array({ minLength: 32, maxLength: 32 }),
  })
  .map(({ issuedAt, seconds, digest }) => {
    const lifetime = seconds * 1000;
    const facts = {
      notBefore: issuedAt - BACKDATING,
      notAfter: issuedAt + lifetime,
      fingerprint: Buffer.from(digest).toString('hex'),
      names: [],
      rightIssuer: true,
    };
    return { issuedAt, lifetime, facts, entry: { role: 'proxy', name: 'p', facts, wanted: { lifetime } } };
  });

describe('the renewal policy', () => {
  test('leaves a certificate alone for half its life, and has it due with a third left, and ever after', () =>
    holds(fc.tuple(certificates, share), ([{ issuedAt, lifetime, entry }, age]) => {
      if (age > 0.5 && age < 0.667) return false;
      expect(reasonToRenew(entry, issuedAt + age * lifetime)).toBe(age <= 0.5 ? undefined : 'age');
    }));

  test('lets some sweep find every certificate with time for two more', () =>
    holds(fc.tuple(certificates, share), ([{ issuedAt, lifetime, facts, entry }, phase]) => {
      if (lifetime < 12_000) return false;
      const { every } = policyOf(
        parseInput(settings, { certificates: { lifetime: `${lifetime / 1000}s` } }).certificates,
      );
      const first = issuedAt + (phase % 1) * every;
      const sweep = first + Math.ceil((renewalTime(facts, lifetime) + 1 - first) / every) * every;
      expect(jobFor(entry, sweep)).toMatchObject({ reason: 'age', replaces: facts.fingerprint });
      expect(sweep + 2 * every).toBeLessThan(facts.notAfter);
    }));

  test('never puts a renewal off because the lifetime has been changed', () =>
    holds(fc.tuple(certificates, seconds), ([{ issuedAt, lifetime, facts }, wanted]) => {
      expect(renewalTime(facts, wanted * 1000)).toBeLessThanOrEqual(renewalTime(facts, lifetime));
      expect(renewalTime(facts, wanted * 1000)).toBeLessThan(issuedAt + wanted * 1000);
    }));

  test('renews nothing that is revoked', () =>
    holds(
      fc.tuple(certificates, share, oneOf('proxy', 'node', 'proxy-identity'), fc.boolean(), fc.boolean()),
      ([{ issuedAt, lifetime, facts, entry }, age, role, rightIssuer, staleRoots]) => {
        const revoked = { ...entry, role, staleRoots, revoked: true, facts: { ...facts, rightIssuer } };
        expect(jobFor(revoked, issuedAt + age * lifetime)).toBeUndefined();
      },
    ));
});
