import { lookup } from 'node:dns/promises';
import type { Redirection } from '../../model/boot/rewriting';
import { hostName, isLoopback } from '../../model/values/addresses';
import type { BootSettings } from '../configuration';

/** Lists the server's names to replace in boot files, with any addresses that they resolve to at this site. */
export async function redirectionFor(settings: BootSettings, serverNames: string[]): Promise<Redirection> {
  const names = [...settings.from, ...serverNames].flatMap((name) => hostName.safeParse(name).data ?? []);
  const [own = [], ...others] = await Promise.all([settings.fqdn, ...new Set(names)].map(addressesOf));
  return {
    ...settings,
    from: [...new Set([...names, ...others.flat()])].filter((name) => !isLoopback(name)).sort(),
    ipv4: own.find((address) => !address.includes(':')),
    ipv6: own.find((address) => address.includes(':')),
  };
}

/** Only qualified names are resolved. In this site's search domain, a short name could be another machine's. */
async function addressesOf(name: string): Promise<string[]> {
  const found = name.includes('.') ? await lookup(name, { all: true }).catch(() => []) : [];
  return found
    .map(({ address }) => address)
    .filter((address) => !isLoopback(address) && !address.startsWith('fe80:'))
    .sort();
}
