/** The server's view of its addresses, and of how each site reaches it. */
import { z } from 'zod';
import { uplinkReport, type UplinkReport } from '../sites/uplinks';
import { splitHostPort } from '../values/addresses';

/** A server with no `advertise` may have a new host name at every start, so the list needs a limit. */
const MAX_GATEWAY_NAMES = 32;

export const uplinkRecord = uplinkReport.extend({ format: z.literal(1) });

/** The HTTP proxy that `node set` gave a node, in place of the one that it joined with. Null takes that one away. */
export const nodeHttpProxy = z.object({
  format: z.literal(1),
  httpProxy: z.string().nullable(),
  httpProxySecret: z.string().optional(),
});

export type NodeHttpProxy = z.output<typeof nodeHttpProxy>;

/** The fields that a node's view gets from its uplink. */
export const uplinkFields = z.object({
  httpProxy: z.string().nullish().describe('The HTTP proxy that was set after the join. Null means none.'),
  uplink: uplinkReport.optional().describe('How it reaches the gateway, by its last report'),
});

export type UplinkFields = z.output<typeof uplinkFields>;

export const addressesView = z.object({
  addresses: z.array(
    z.object({
      address: z.string(),
      advertised: z.boolean(),
      usedBy: z.int(),
      neededBy: z.array(z.string()).describe('The sites that have proved no other advertised address'),
    }),
  ),
  sites: z.array(z.object({ site: z.string(), uplink: uplinkReport.optional() })),
});

export type AddressesView = z.output<typeof addressesView>;

/**
 * The names for the gateway's certificate. It keeps its former ones, because a site that was off during a rename, or
 * whose worker is too old to learn addresses, still asks for those.
 */
export function withFormerNames(advertised: string[], certified: string[]): string[] {
  return [...new Set([...advertised, ...certified])].slice(0, MAX_GATEWAY_NAMES);
}

/** A site that has not reported may know any one address, so it counts as needing all of them. */
export function viewOfAddresses(
  advertised: string[],
  certified: string[],
  sites: AddressesView['sites'],
): AddressesView {
  const known = [...new Set([...advertised, ...sites.flatMap(({ uplink }) => uplink?.proved ?? [])])];
  // A certificate has names without ports, so a former name that no site reports is shown without one.
  const unused = certified.filter((name) => !known.some((address) => splitHostPort(address).host === name));
  const needs = (address: string, uplink: UplinkReport | undefined): boolean =>
    !uplink ||
    (uplink.proved.includes(address) &&
      !uplink.proved.some((other) => other !== address && advertised.includes(other)));
  return {
    addresses: [...known, ...unused].map((address) => ({
      address,
      advertised: advertised.includes(address),
      usedBy: sites.filter(({ uplink }) => uplink?.address === address).length,
      neededBy: sites.filter(({ uplink }) => needs(address, uplink)).map(({ site }) => site),
    })),
    sites,
  };
}

/** Set if a site works only by a fallback. One advertised address that fails is no problem while another answers. */
export function uplinkProblemOf(report: UplinkReport, advertised: string[]): string | undefined {
  const { address, proved, failed, httpProxy, httpProxyProblem } = report;
  if (httpProxyProblem !== undefined) {
    const way = httpProxy === undefined ? 'connects directly' : `goes through ${httpProxy}`;
    return `Its HTTP proxy setting failed its proof, so it ${way}: ${httpProxyProblem}`;
  }
  const failure = failed.find((each) => advertised.includes(each.address));
  if (!failure || proved.some((each) => advertised.includes(each))) return undefined;
  return `It reaches the server only at the former address ${address}: ${failure.problem}`;
}

/** A stored tarball must stay fit to start a new container, which knows only the roots and the addresses in it. */
export function isTarballCurrent(
  packed: { roots?: string; gateways?: string[] },
  roots: string,
  gateways: string[],
): boolean {
  return packed.roots === roots && packed.gateways?.toSorted().join() === gateways.toSorted().join();
}
