import { z } from 'zod';
import { sha256Hex } from '../certificates/identity';
import { hostPort, httpProxyUrl } from '../values/addresses';
import { nodeName } from '../values/names';
import { shellQuote } from '../values/text';

const joinToken = z.object({
  version: z.literal('bh1'),
  node: nodeName,
  gateways: z.array(hostPort).min(1),
  /** The digest of the fleet CA's certificate. */
  pin: sha256Hex,
  secret: z.string().regex(/^[\w-]{43}$/),
  httpProxy: httpProxyUrl.optional(),
});

export type JoinToken = Omit<z.output<typeof joinToken>, 'version'>;

/** An invitation's line names no node. */
export type TokenInLine = Omit<JoinToken, 'node'> & { node: string };

/** Fields are separated by slashes so that the join script can split them with `read`. */
export function formatToken({ node, gateways, pin, secret, httpProxy }: TokenInLine): string {
  const way = httpProxy === undefined ? [] : [httpProxy.slice('http://'.length)];
  return ['bh1', node, gateways.join(','), pin, secret, ...way].join('/');
}

export function parseToken(text: string): JoinToken | undefined {
  const [version, node, gateways, pin, secret, httpProxy, ...extra] = text.trim().split('/');
  if (extra.length > 0) return undefined;
  return joinToken.safeParse({ version, node, gateways: gateways?.split(','), pin, secret, httpProxy }).data;
}

/**
 * The command to paste on a host. It checks the script against its digest, so the download need not be trusted. `echo`
 * is a shell built-in, so the secret never shows in a process list.
 */
export function joinCommand(token: TokenInLine, scriptDigest: string): string {
  const curl =
    token.httpProxy === undefined
      ? 'curl'
      : `echo ${shellQuote(`proxy="${token.httpProxy}"`)} | curl -K - --noproxy ''`;
  const fetches = token.gateways.map(
    (gateway) => `${curl} -fsSkgo "$f" ${shellQuote(`https://${gateway}`)}/v1/join/$h`,
  );
  const fetch = fetches.length > 1 ? `{ ${fetches.join(' || ')}; }` : fetches.join('');
  return (
    `(h=${scriptDigest}; f=$(mktemp) && trap 'rm -f "$f"' EXIT && ${fetch} && ` +
    `echo "$h  $f" | sha256sum -c >/dev/null && echo ${shellQuote(formatToken(token))} | sh "$f")`
  );
}
