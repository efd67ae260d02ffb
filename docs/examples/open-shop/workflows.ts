import { executeChild } from '@temporalio/workflow';
import { asChild } from 'beachhead/workflows';

export interface Shop {
  name: string;
  region: string;
  /** Its proxy's name in DNS. */
  fqdn: string;
}

/**
 * Opens a shop: waits for its host, which may take weeks to arrive, and then starts its proxy. Your own steps, such as a
 * DNS record or a ticket, go between these two as activities.
 */
export async function openShop({ name, region, fqdn }: Shop): Promise<string> {
  // "beachhead node token NAME" prints the line for the host. It is a secret, so no workflow gets it.
  await executeChild(...asChild('join', { name, ttl: '14d' }));
  const proxy = await executeChild(...asChild('onboardProxy', { fqdn, node: name, labels: { region } }));
  return `${proxy.fqdn} is ${proxy.state}.`;
}
