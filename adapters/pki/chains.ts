/** Orders user-supplied certificates into a chain, validates it, and explains what is wrong with it. */
import { X509Certificate } from 'node:crypto';
import { rootCertificates } from 'node:tls';
import { invalid } from '../../model/errors';
import { formatTime } from '../../model/values/text';
import { allowsSignatures, constraintsOf } from './fields';
import { handshakeFailure } from './handshake';
import type { UserSupplied } from './user-supplied';

export interface Pair {
  /** Unencrypted, in PEM form. */
  key: string;
  /** The key's certificate, then each issuer in turn, as far as they were given. */
  chain: X509Certificate[];
}

/** Finds the certificate that belongs to the key, whichever file each came in. */
export function pairUp(files: UserSupplied[]): Pair {
  const certificates = files.flatMap((each) => each.certificates).sort(latestFirst);
  const keys = files.flatMap((each) => each.keys);
  if (certificates.length === 0) throw invalid('certificate: is required with a key');
  if (keys.length === 0) throw invalid('key: is required with a certificate');
  for (const key of keys) {
    const own = certificates.find((each) => each.checkPrivateKey(key));
    if (own)
      return {
        key: key.export({ type: 'pkcs8', format: 'pem' }).toString(),
        chain: buildChain(own, certificates),
      };
  }
  const likeliest = certificates.find(({ ca }) => !ca) ?? certificates[0];
  throw invalid(`key: is the wrong key; it does not match the certificate of ${nameOf(likeliest?.subject)}`);
}

/** Follows a chain as far towards its root as it can, through `known` and the public roots too. */
export function extendChain(given: X509Certificate[], known: X509Certificate[]): X509Certificate[] {
  const candidates = [...given, ...known, ...rootCertificates.map((pem) => new X509Certificate(pem))];
  return given[0] ? buildChain(given[0], candidates.sort(latestFirst)) : [];
}

/** Ends a chain at its root, which may also be a public one or among `known`, and checks every date. */
export function completeChain(pair: Pair, known: X509Certificate[], now: number): X509Certificate[] {
  const chain = extendChain(pair.chain, known);
  for (const { subject, validFrom, validTo } of chain) {
    if (Date.parse(validTo) < now)
      throw invalid(`certificate: ${nameOf(subject)} expired on ${formatTime(validTo)}`);
    if (Date.parse(validFrom) > now)
      throw invalid(`certificate: ${nameOf(subject)} is not valid until ${formatTime(validFrom)}`);
  }
  const top = chain.at(-1);
  if (top && !signs(top, top)) {
    throw invalid(
      `certificate: an intermediate or the root is missing. ${nameOf(top.subject)} is signed by ` +
        `${nameOf(top.issuer)}, which was not given. Add it with --ca.`,
    );
  }
  return chain;
}

/** Checks that the leaf certificate is a server's, and is for each of `names`. */
export function checkServes(chain: X509Certificate[], names: string[]): void {
  const [leaf] = chain;
  if (!leaf) return;
  // "openssl req -x509" marks even a server's self-signed certificate as a CA.
  if (leaf.ca && (chain.length > 1 || leaf.subjectAltName === undefined))
    throw invalid(
      `certificate: ${nameOf(leaf.subject)} is a CA, not a server. To sign with it, use "beachhead cert import-ca".`,
    );
  const uncovered = names.filter((name) => leaf.checkHost(name, { partialWildcards: false }) === undefined);
  if (uncovered.length > 0) {
    const covered = leaf.subjectAltName?.replaceAll('DNS:', '') ?? nameOf(leaf.subject);
    throw invalid(`certificate: does not cover the name ${uncovered.join(', ')}. It is for ${covered}.`);
  }
  const uses = leaf.keyUsage as string[] | undefined;
  if (uses && !uses.includes(SERVER_AUTHENTICATION))
    throw invalid('certificate: is not for use by a TLS server');
  if ((leaf.publicKey.asymmetricKeyDetails?.modulusLength ?? Infinity) < 2048)
    throw invalid('key: is too weak for TLS; it must have at least 2048 bits');
}

/**
 * Why clients that trust the last certificate of the chain would refuse the first, if they would. That covers name
 * constraints, path lengths, key usages, dates, critical extensions and strength.
 */
export async function refusalOf({ key, chain }: Pair): Promise<string | undefined> {
  const { served, root } = splitRoot(chain);
  const failure = await handshakeFailure(key, served, root);
  // GnuTLS, and so apt, enforces this, and OpenSSL does not.
  if (failure === undefined)
    return chain.slice(0, 1).every(allowsSignatures)
      ? undefined
      : 'its key usage does not allow digital signatures';
  const limits = chain.flatMap((each) => {
    const rules = constraintsOf(each);
    return rules === undefined ? [] : `${nameOf(each.subject)} ${rules}`;
  });
  // Node has no error code for these failures.
  return failure.includes('subtree') ? `${failure}: by its name constraints, ${limits.join('; ')}` : failure;
}

export async function checkAccepted(pair: Pair): Promise<void> {
  const refusal = await refusalOf(pair);
  if (refusal !== undefined)
    throw invalid(`certificate: clients would refuse it (${refusal}). Ask its CA for another.`);
}

export function checkSigns([own]: X509Certificate[]): void {
  if (!own?.ca) throw invalid(`certificate: ${nameOf(own?.subject)} is not a CA, so it cannot sign others`);
}

/** Splits a chain into the part that a server sends and the root. A lone self-signed certificate is both. */
export function splitRoot(chain: X509Certificate[]): { served: string; root: string } {
  return { served: chain.slice(0, Math.max(1, chain.length - 1)).join(''), root: String(chain.at(-1)) };
}

const SERVER_AUTHENTICATION = '1.3.6.1.5.5.7.3.1';

function buildChain(start: X509Certificate, candidates: X509Certificate[]): X509Certificate[] {
  const chain = [start];
  for (let top = start; !signs(top, top);) {
    const below = top;
    const issuers = candidates.filter((each) => !chain.includes(each) && signs(each, below));
    // A root may be present twice, self-signed and cross-signed by an older root. Prefer the self-signed form.
    const issuer = issuers.find((each) => signs(each, each)) ?? issuers[0];
    if (!issuer) break;
    chain.push((top = issuer));
  }
  return chain;
}

function signs(issuer: X509Certificate, subject: X509Certificate): boolean {
  return (
    (subject.checkIssued(issuer) || subject.issuer === issuer.subject) && subject.verify(issuer.publicKey)
  );
}

/** A bundle often keeps an expired certificate beside its successor. */
function latestFirst(a: X509Certificate, b: X509Certificate): number {
  return Date.parse(b.validTo) - Date.parse(a.validTo);
}

function nameOf(distinguishedName: string | undefined): string {
  return JSON.stringify(
    /^CN=(.*)$/m.exec(distinguishedName ?? '')?.[1] ?? distinguishedName?.replaceAll('\n', ', ') ?? '',
  );
}
