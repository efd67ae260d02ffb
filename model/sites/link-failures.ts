import { messageOf } from '../errors';

const NO_ANSWER = ['UND_ERR_CONNECT_TIMEOUT', 'UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_BODY_TIMEOUT', 'ETIMEDOUT'];

/** Error patterns, each with the text that follows the server's name in a message. The first match wins. */
const CAUSES: [symptom: RegExp, words: string][] = [
  [
    /UNABLE_TO_VERIFY_LEAF_SIGNATURE/,
    'sends a certificate with no intermediate, and no CA that is trusted here signed it. ' +
      'Make it send its whole chain, or give its CA',
  ],
  [
    /UNABLE_TO_GET_ISSUER_CERT|SELF_SIGNED/,
    'has a certificate from a CA that is not trusted here, or lacks an intermediate. Give its CA',
  ],
  [
    /ALTNAME_INVALID/,
    'has a certificate that does not cover that name. Use a name that it has, or reissue it',
  ],
  [/CERT_HAS_EXPIRED/, 'has a certificate that has expired. Renew it'],
  [/CERT_NOT_YET_VALID/, 'has a certificate that is not valid yet. Check both clocks'],
  [/Proxy .*\(40[17]\)/, 'is behind an HTTP proxy that refuses the user name or password'],
  [/Proxy response/, 'cannot be reached: the HTTP proxy opens no tunnel to it'],
  [/ENOTFOUND|EAI_AGAIN/, 'cannot be reached: a name does not resolve'],
];

export function isTimeout(error: unknown): boolean {
  return NO_ANSWER.includes(codeOf(error));
}

/** Whether a certificate or a handshake was refused, which retrying does not fix. */
export function isTlsFailure(error: unknown): boolean {
  return /CERT|SIGNATURE|^ERR_(SSL|TLS)/.test(codeOf(error));
}

export function describeLinkFailure(server: string, error: unknown): string {
  const detail = messageOf(error).trim().replace(/\.$/, '').slice(0, 300);
  const known = CAUSES.find(([symptom]) => symptom.test(`${codeOf(error)} ${detail}`))?.[1];
  return `${server} ${known ?? (isTimeout(error) ? 'does not answer' : 'cannot be reached')} (${detail}).`;
}

function codeOf(error: unknown): string {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === 'string' ? code : '';
}
