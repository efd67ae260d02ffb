/** Which rules a node adds to its host's firewall for a proxy, and which it takes away. */
import { z } from 'zod';

const firewallRule = z.object({
  tool: z.enum(['firewalld', 'ufw']),
  /** Only firewalld has zones. */
  zone: z.string().optional(),
  /** As in 443/tcp. */
  port: z.string(),
  fqdn: z.string(),
});

export type FirewallRule = z.output<typeof firewallRule>;

/** The rules that the node added. It never removes any other. */
export const addedRules = z.object({ format: z.literal(1), rules: z.array(firewallRule) });

export interface RunningFirewall extends Pick<FirewallRule, 'tool' | 'zone'> {
  /** The ports and ranges, as in 4000-5000/tcp, that have a rule which outlasts a reboot. */
  saved: string[];
  /** Those that have a rule in force now. */
  live: string[];
}

export interface FirewallPlan {
  open: FirewallRule[];
  close: FirewallRule[];
  /** The rules that are the node's afterwards. */
  added: FirewallRule[];
}

/** A port that already has a rule of the operator's stays theirs, so it is not closed when the proxy goes. */
export function planFirewall(
  { fqdn, ports }: { fqdn: string; ports: string[] },
  firewall: RunningFirewall | undefined,
  added: FirewallRule[],
): FirewallPlan {
  if (!firewall) {
    const close = added.filter((rule) => rule.fqdn === fqdn && !ports.includes(rule.port));
    return { open: [], close, added: added.filter((rule) => !close.includes(rule)) };
  }
  const { tool, zone, saved, live } = firewall;
  const wanted = ports.map((port) => ({ tool, zone, port, fqdn }));
  const isWanted = (rule: FirewallRule): boolean => wanted.some((each) => isSame(each, rule));
  return {
    open: wanted.filter(({ port }) => !covers(saved, port) || !covers(live, port)),
    close: added.filter((rule) => rule.fqdn === fqdn && !isWanted(rule)),
    added: [
      ...added.filter((rule) => rule.fqdn !== fqdn && !isWanted(rule)),
      // This also takes over a rule that was added for a proxy which had the port before.
      ...wanted.filter((rule) => !covers(saved, rule.port) || added.some((each) => isSame(each, rule))),
    ],
  };
}

/** As in "80/tcp, 443/tcp in firewalld's zone public". */
export function describeRules(rules: FirewallRule[]): string {
  const placeOf = ({ tool, zone }: FirewallRule): string => (zone ? `${tool}'s zone ${zone}` : tool);
  const portsIn = (place: string): string[] =>
    rules.filter((rule) => placeOf(rule) === place).map(({ port }) => port);
  return [...new Set(rules.map(placeOf))]
    .map((place) => `${portsIn(place).join(', ')} in ${place}`)
    .join(' and ');
}

function isSame(a: FirewallRule, b: FirewallRule): boolean {
  return a.tool === b.tool && a.zone === b.zone && a.port === b.port;
}

function covers(ranges: string[], port: string): boolean {
  const [number, protocol] = port.split('/');
  return ranges.some((range) => {
    const [, first, last = first, of] = /^(\d+)(?:-(\d+))?\/(\w+)$/.exec(range) ?? [];
    return of === protocol && Number(first) <= Number(number) && Number(number) <= Number(last);
  });
}
