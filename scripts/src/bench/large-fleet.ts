/** A server whose store grows to thousands of records. */
import { Authority } from '../../../adapters/pki/authority';
import { publicKeyOf } from '../../../adapters/pki/keys';
import { mapConcurrently } from '../../../adapters/store/collection';
import { say } from '../../../adapters/system/progress';
import { identityUri, type Identity } from '../../../model/certificates/identity';
import type { Fqdn } from '../../../model/values/names';
import { OwnServer } from './own-server';
import { joinedNode } from './site-records';

export const SIZES = [1000, 10_000] as const;

type Kind = Identity['kind'];

/** Runs `measure` at each of `SIZES`. The records alternate between the given kinds. */
export function atEachSize<Result>(
  kinds: Kind[],
  measure: (server: OwnServer, size: number) => Promise<Result>,
): Promise<Result[]> {
  return OwnServer.during(async (server) => {
    const addRecord = await recordMaker(server, kinds);
    const results: Result[] = [];
    let count = 1;
    for (const size of SIZES) {
      say(`Writing ${size} records`);
      const numbers = Array.from({ length: size - count }, () => count++);
      await server.restart(() => mapConcurrently(numbers, addRecord));
      results.push(await measure(server, size));
    }
    return results;
  });
}

/** The proxies are copies of one that has a wildcard certificate. Each record has an identity of its own. */
export async function recordMaker(
  server: OwnServer,
  kinds: Kind[],
): Promise<(index: number) => Promise<void>> {
  const { fleet } = server;
  const ca = (await fleet.authorities.read()).fleet;
  const own = await Authority.create('Own CA');
  const { certificate, key } = await new Authority(own.certificate, own.key).issueServer(['*.example.com']);
  await fleet.secrets.set('key', key);
  const request = {
    fqdn: 'p0.example.com',
    server: 'up.example.com',
    certificate: certificate + own.certificate,
    keySecret: 'key',
  };
  await server.execute('onboardProxy', 'first', request);
  const proxy = await fleet.requireOnboarded(request.fqdn);
  const { incarnation } = proxy.current;
  const publicKey = publicKeyOf(key);

  return async (index) => {
    const kind = kinds[index % kinds.length] ?? 'proxy';
    const name = kind === 'node' ? `n${index}` : `p${index}.example.com`;
    const site = { kind, name, incarnation } as const;
    await fleet.identities[kind].begin(site, ca.issueIdentity(publicKey, name, identityUri(fleet.id, site)));
    if (kind === 'proxy') {
      await fleet.proxies.put(name, { ...proxy, fqdn: name as Fqdn });
      return fleet.presented.put(name, { format: 1, pem: certificate });
    }
    return fleet.nodes.put(name, joinedNode(site, publicKey));
  };
}
