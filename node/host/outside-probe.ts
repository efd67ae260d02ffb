import { randomBytes } from 'node:crypto';
import type { HelperContainers } from '../containers/helper-containers';

/**
 * Arguments: a name for the interface, and the ports. The connections come from another network namespace over a veth
 * pair, so they pass the host's firewall as a client's do. RFC 3927 keeps these addresses from being assigned.
 */
const PROBE = String.raw`
link=$1; shift
host sh -c 'command -v ip' >/dev/null || exit 0
unshare --net sleep 60 &
peer=$!
trap 'host ip link delete $link; kill $peer' EXIT
while [ "$(readlink /proc/$peer/ns/net)" = "$(readlink /proc/self/ns/net)" ]; do sleep 0.01; done
outside="nsenter --net=/proc/$peer/ns/net"
# The host's ip would look a process id up in the host's /proc, where it means another process.
printf 'link add %s up type veth peer name probe netns /proc/self/fd/3\naddress add 169.254.255.1/30 dev %s\n' $link $link |
  host ip -batch - 3</proc/$peer/ns/net
printf 'link set probe up\naddress add 169.254.255.2/30 dev probe\n' | $outside chroot /host "$(host sh -c 'command -v ip')" -batch -
for port; do
  if bash -c "</dev/tcp/127.0.0.1/$port" 2>/dev/null; then
    { $outside timeout 3 bash -c "</dev/tcp/169.254.255.1/$port" 2>/dev/null || echo "filtered $port"; } &
    probes="$probes $!"
  fi
done
for probe in $probes; do wait $probe; done`;

/** Those of the TCP ports that answer on the host's loopback, and not to a connection from outside the host. */
export async function filteredPorts(helpers: HelperContainers, ports: number[]): Promise<number[]> {
  const link = `beachhead${randomBytes(3).toString('hex')}`;
  const output = await helpers.runOnHost('try the ports from outside', PROBE, link, ...ports.map(String));
  return ports.filter((port) => output.split('\n').includes(`filtered ${port}`));
}
