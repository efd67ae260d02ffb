import type { Host } from '../../scripts/src/lab/host';
import { hub, sh } from './lab';

/** Replaces a host's IPv4 address inside its own namespace, as a new DHCP lease does. It lasts over a reboot. */
export async function lease(host: Host, address: string) {
  await sh(
    host,
    `set -e; ip -4 address flush dev eth0; ip address add ${address}/24 dev eth0; ip route add default via ${hub.address}`,
  );
  return address;
}
