/** How `beachhead login` comes to trust a server whose certificate is from the fleet's own CA. */
import { createHash, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { get } from 'node:https';
import { TLSSocket } from 'node:tls';
import { unreachable } from '../client/api';
import { attempt, BeachheadError, invalid } from '../model/errors';
import { ask, hasTerminal } from './prompt';

const MAX_ANSWER_BYTES = 1024 * 1024;
const HOW_TO_COMPARE = '"beachhead cert fingerprint" prints on the server';

export interface TrustOptions {
  ca?: string;
  fingerprint?: string;
}

/** The CA to check the server by, or undefined if the system's CAs do. No secret is sent before this is known. */
export async function caFor(
  url: string,
  { ca: file, fingerprint }: TrustOptions,
): Promise<string | undefined> {
  if (file !== undefined) {
    const { readNamedFile } = await import('../adapters/system/files.js');
    const { readCaBundle } = await import('../adapters/pki/user-supplied.js');
    return readCaBundle('ca', await readNamedFile('ca', file));
  }
  if (!url.startsWith('https:')) return undefined;
  const { roots, isTrusted } = await offeredBy(url);
  if (fingerprint !== undefined) {
    const wanted = fingerprint.toLowerCase().replace(/^\s*sha-?256|[\s:=]/g, '');
    const root = roots.find((each) => fingerprintOf(each) === wanted);
    if (root) return isTrusted ? undefined : String(root);
    throw new BeachheadError(
      'Refused',
      `${url} has no CA with that fingerprint. Give the fleet CA's, which ${HOW_TO_COMPARE}.`,
    );
  }
  if (isTrusted) return undefined;
  const [root] = roots;
  const stranger = `${url} has a certificate from a CA that this machine does not trust.`;
  if (!root || !hasTerminal())
    throw invalid(
      `${stranger} Give --fingerprint with the fleet CA's, which ${HOW_TO_COMPARE}, or give --ca.`,
    );
  const answer = await ask(
    `${stranger} Its fingerprint is\n  ${fingerprintOf(root)}\nIs that the fleet CA's, as ${HOW_TO_COMPARE}? [y/N] `,
  );
  if (/^y(es)?$/i.test(answer)) return String(root);
  throw new BeachheadError('Refused', 'The server is not trusted, so nothing was sent or stored.');
}

/** Nothing is known of who answers here, so a root counts only once its fingerprint has been compared. */
async function offeredBy(url: string): Promise<{ roots: X509Certificate[]; isTrusted: boolean }> {
  const { readCapped } = await import('../adapters/system/streams.js');
  try {
    const options = { rejectUnauthorized: false, agent: false, signal: AbortSignal.timeout(30_000) };
    const [response] = (await once(get(`${url}/api/v1/fleet-ca`, options), 'response')) as [IncomingMessage];
    const isTrusted = response.socket instanceof TLSSocket && response.socket.authorized;
    const body = String(await readCapped(response, MAX_ANSWER_BYTES, 'The answer'));
    return {
      isTrusted,
      roots: attempt(() => (JSON.parse(body) as string[]).map((pem) => new X509Certificate(pem))) ?? [],
    };
  } catch (error) {
    throw unreachable(url, error);
  }
}

function fingerprintOf({ raw }: X509Certificate): string {
  return createHash('sha256').update(raw).digest('hex');
}
