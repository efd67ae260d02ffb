import { lookup } from 'node:dns/promises';
import type { Redirection, Upstream } from '../../model/boot/redirection';
import type { BootTerms } from '../../model/boot/sync';
import { endpointOf, hostName, isLoopback } from '../../model/values/addresses';
import type { BootSettings } from '../configuration';

/** Lists the server's names to replace in boot files, with any addresses that they resolve to at this site. */
export async function redirectionFor(
  settings: BootSettings,
  { serverNames, parents = [], httpsPort = settings.ports.https }: BootTerms,
  uploaderNames: string[],
): Promise<Redirection> {
  const names = [...settings.from, ...serverNames, ...uploaderNames].flatMap(
    (name) => hostName.safeParse(name).data ?? [],
  );
  const [own = [], ...others] = await Promise.all([settings.fqdn, ...new Set(names)].map(addressesOf));
  return {
    ...settings,
    ports: { ...settings.ports, https: httpsPort },
    above: await upstreamsAt(parents),
    from: [...new Set([...names, ...others.flat()])].filter((name) => !isLoopback(name)).sort(),
    ipv4: own.find((address) => !address.includes(':')),
    ipv6: own.find((address) => address.includes(':')),
  };
}

/** Each proxy on the way up puts its parent's path in front of a request's. */
async function upstreamsAt(parents: string[]): Promise<Upstream[]> {
  const upstreams: Upstream[] = [];
  for (const url of parents.map((each) => new URL(each))) {
    const { host, port } = endpointOf(url);
    const path = url.pathname.replace(/\/$/, '') + (upstreams.at(-1)?.path ?? '');
    upstreams.push({ hosts: [host, ...(await addressesOf(host))], port, path });
  }
  return upstreams;
}

/** Only qualified names are resolved. In this site's search domain, a short name could be another machine's. */
async function addressesOf(name: string): Promise<string[]> {
  const found = name.includes('.') ? await lookup(name, { all: true }).catch(() => []) : [];
  return found
    .map(({ address }) => address)
    .filter((address) => !isLoopback(address) && !address.startsWith('fe80:'))
    .sort();
}
