/** Runs the host's own firewall-cmd or ufw. */
import { describeRules, type FirewallRule, type RunningFirewall } from '../../model/nodes/firewall';
import type { HelperContainers } from '../containers/helper-containers';

/** Arguments: the interface that has the proxy's address, and that of the default route. Either may be empty. */
const OBSERVE = String.raw`
if host firewall-cmd --state >/dev/null 2>&1; then
  default=$(host firewall-cmd --get-default-zone)
  interface=$1
  [ -n "$interface" ] || interface=$2
  zone=$(host firewall-cmd --get-zone-of-interface="$interface" 2>/dev/null) || zone=$default
  # On a router the default route leads to the internet, and the proxy is not for the internet.
  case $1:$zone in :external | :block | :drop) zone=$default ;; esac
  echo tool firewalld
  echo zone "$zone" "$default"
  echo saved "$(host firewall-cmd --permanent --zone="$zone" --list-ports)"
  echo live "$(host firewall-cmd --zone="$zone" --list-ports)"
elif host ufw status 2>/dev/null | grep -q '^Status: active'; then
  # ufw would replace a rule that denies the port, so any rule for it counts.
  ruled=$(host ufw show added | sed -nE 's/^ufw [a-z]+ (log(-all)? )?([0-9]+\/[a-z]+)( .*)?$/\3/p' | xargs)
  printf 'tool ufw\nsaved %s\nlive %s\n' "$ruled" "$ruled"
fi`;

/**
 * Arguments: "add" or "remove", the zone, and the ports. A reload would drop the operator's runtime rules, so the
 * running and the permanent configuration are each changed.
 */
const CHANGE_FIREWALLD = String.raw`
verb=$1 zone=$2; shift 2
options=$(for port; do echo "--$verb-port=$port"; done)
if host firewall-cmd --state >/dev/null 2>&1; then
  host firewall-cmd --permanent --zone="$zone" $options
  host firewall-cmd --zone="$zone" $options
elif host sh -c 'command -v firewall-offline-cmd'; then
  host firewall-offline-cmd --zone="$zone" $options
fi`;

const CHANGE_UFW = String.raw`
verb=$1; shift 2
host sh -c 'command -v ufw' || exit 0
for port; do
  if [ "$verb" = add ]; then host ufw allow "$port" comment beachhead; else host ufw delete allow "$port"; fi
done`;

export interface ObservedFirewall extends RunningFirewall {
  /** Whether a new interface would get the same rules as the one that clients use. */
  appliesToNewInterfaces: boolean;
}

export async function observeFirewall(
  helpers: HelperContainers,
  interfaces: { named?: string; routed?: string },
): Promise<ObservedFirewall | undefined> {
  const output = await helpers.runOnHost(
    'read the firewall',
    OBSERVE,
    interfaces.named ?? '',
    interfaces.routed ?? '',
  );
  const field = (name: string): string[] =>
    new RegExp(`^${name} (.+)$`, 'm').exec(output)?.[1]?.split(' ') ?? [];
  const [tool] = field('tool');
  if (tool !== 'firewalld' && tool !== 'ufw') return undefined;
  const [zone, defaultZone] = field('zone');
  return {
    tool,
    zone,
    saved: field('saved'),
    live: field('live'),
    appliesToNewInterfaces: zone === defaultZone,
  };
}

export async function changeFirewall(
  helpers: HelperContainers,
  verb: 'add' | 'remove',
  rules: FirewallRule[],
): Promise<void> {
  const [first] = rules;
  if (!first) return;
  const { tool, zone } = first;
  const together = rules.filter((rule) => rule.tool === tool && rule.zone === zone);
  await helpers.runOnHost(
    `${verb === 'add' ? 'open' : 'close'} ${describeRules(together)}`,
    tool === 'ufw' ? CHANGE_UFW : CHANGE_FIREWALLD,
    ...[verb, zone ?? '', ...together.map(({ port }) => port)],
  );
  await changeFirewall(
    helpers,
    verb,
    rules.filter((rule) => !together.includes(rule)),
  );
}
