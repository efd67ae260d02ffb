/**
 * How a site chooses its uplink: the address at which it reaches the gateway, and the HTTP proxy that it goes through.
 * The server says what it wants, and the site uses only what has answered.
 */
import { z } from 'zod';
import { hostPort, httpProxyAddress, httpProxyUrl, splitPassword } from '../values/addresses';

const MAX_ADDRESSES = 8;
const MAX_FORMER_HTTP_PROXIES = 2;
const MAX_PROBLEM_LENGTH = 500;

/** On the reply to a check-in. A site asks for the wanted uplink only when this digest changes. */
export const UPLINK_HEADER = 'beachhead-uplink';

/** Null stands for a direct connection. */
type HttpProxy = string | null;

export const wantedUplink = z.object({
  digest: z.string(),
  addresses: z.array(hostPort).min(1),
  /** Absent if the site is to keep the one from its join or its tarball. */
  httpProxy: httpProxyUrl.nullish(),
});

export type WantedUplink = z.output<typeof wantedUplink>;

/** What a site saves. */
export const uplinkState = z.object({
  /** The addresses in use, in the order in which they are tried. */
  gateways: z.array(z.string()),
  httpProxy: z.string().optional(),
  /** Kept even where it failed its proof, since an address may be advertised before the server moves to it. */
  wanted: wantedUplink.optional(),
  /** What was in use earlier, the most recent first. */
  fallbacks: z
    .object({ addresses: z.array(z.string()), httpProxies: z.array(z.string().nullable()) })
    .optional(),
});

export type UplinkState = z.output<typeof uplinkState>;

const address = z.string().max(300);
const problem = z.string().max(MAX_PROBLEM_LENGTH);

export const uplinkReport = z.object({
  address,
  httpProxy: httpProxyAddress.optional(),
  /** The addresses that answered. The site has saved them. */
  proved: z.array(address).max(2 * MAX_ADDRESSES),
  /** The wanted addresses that did not. */
  failed: z.array(z.object({ address, problem })).max(MAX_ADDRESSES),
  /** Set if the wanted HTTP proxy, or the direct connection, failed its proof. */
  httpProxyProblem: problem.optional(),
});

export type UplinkReport = z.output<typeof uplinkReport>;

/** Addresses to prove through one HTTP proxy. */
export interface Candidate {
  httpProxy: HttpProxy;
  addresses: string[];
}

export interface Proof extends Candidate {
  failed: UplinkReport['failed'];
}

/** What to prove, best first. The first candidate is what the server wants, and the others are fallbacks. */
export function candidatesOf({ gateways, httpProxy, wanted, fallbacks }: UplinkState): Candidate[] {
  const advertised = wanted?.addresses ?? gateways;
  // Addresses in use come first, so that sites stay spread over the servers and keep their connections.
  const present = unique([...gateways.filter((each) => advertised.includes(each)), ...advertised]);
  const former = without([...gateways, ...(fallbacks?.addresses ?? [])], advertised);
  const httpProxies = unique([
    ...(wanted?.httpProxy === undefined ? [] : [wanted.httpProxy]),
    httpProxy ?? null,
    ...(fallbacks?.httpProxies ?? []),
  ]);
  return [present, former]
    .filter((addresses) => addresses.length > 0)
    .flatMap((addresses) => httpProxies.map((each) => ({ httpProxy: each, addresses })));
}

/** `proofs` are in the order of `candidatesOf`, each with the addresses that answered. Gives nothing if none did. */
export function chooseUplink(
  before: UplinkState,
  proofs: Proof[],
): { state: UplinkState; report: UplinkReport } | undefined {
  const chosen = proofs.find(({ addresses }) => addresses.length > 0);
  if (!chosen) return undefined;
  const { addresses, httpProxy } = chosen;
  const earlier = {
    addresses: [...before.gateways, ...(before.fallbacks?.addresses ?? [])],
    httpProxies: [before.httpProxy ?? null, ...(before.fallbacks?.httpProxies ?? [])],
  };
  const fallbacks = {
    addresses: without(earlier.addresses, addresses).slice(0, MAX_ADDRESSES),
    httpProxies: without(earlier.httpProxies, [httpProxy]).slice(0, MAX_FORMER_HTTP_PROXIES),
  };
  const [best] = proofs;
  const failed = proofs.find((each) => each.httpProxy === httpProxy)?.failed ?? [];
  return {
    state: { gateways: addresses, httpProxy: httpProxy ?? undefined, wanted: before.wanted, fallbacks },
    report: {
      address: addresses[0] ?? '',
      httpProxy: httpProxy === null ? undefined : splitPassword(httpProxy).address,
      proved: addresses,
      failed: failed.map((each) => ({ ...each, problem: each.problem.slice(0, MAX_PROBLEM_LENGTH) })),
      httpProxyProblem:
        best?.httpProxy === httpProxy ? undefined : best?.failed[0]?.problem.slice(0, MAX_PROBLEM_LENGTH),
    },
  };
}

export function problemsIn({ failed, httpProxyProblem }: UplinkReport): string[] {
  return [
    ...(httpProxyProblem === undefined ? [] : [httpProxyProblem]),
    ...failed.map((each) => each.problem),
  ];
}

function unique<Item>(items: Item[]): Item[] {
  return [...new Set(items)];
}

function without<Item>(items: Item[], others: Item[]): Item[] {
  return unique(items).filter((each) => !others.includes(each));
}
