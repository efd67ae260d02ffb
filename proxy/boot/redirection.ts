import { lookup } from 'node:dns/promises';
import type { Redirection } from '../../model/boot/rewriting';
import { hostName, isLoopback } from '../../model/values/addresses';
import type { BootSettings } from '../configuration';

/** Adds the addresses that the names have at this site, which may be none. */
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

/** A short name could be another machine's in this site's domain. */
async function addressesOf(name: string): Promise<string[]> {
  const found = name.includes('.') ? await lookup(name, { all: true }).catch(() => []) : [];
  return found
    .map(({ address }) => address)
    .filter((address) => !isLoopback(address) && !address.startsWith('fe80:'))
    .sort();
}
