import { hostname } from 'node:os';
import type { PeerAddress } from '../../adapters/store/server-notes';
import { tryPort } from '../../adapters/system/ports';
import { BeachheadError, messageOf } from '../../model/errors';
import type { Settings } from '../../model/settings';
import {
  hostPort,
  isLoopback,
  isWildcard,
  joinHostPort,
  splitHostPort,
  type HostPort,
} from '../../model/values/addresses';
import { parseInput } from '../../model/values/parse';

export interface Addresses {
  api: HostPort;
  /** The names for the API's certificate, the public one first. On loopback it has none. */
  apiNames: string[] | undefined;
  /** Where operators reach the API, and where a CLI on this machine does. */
  apiUrl: string;
  localApiUrl: string;
  gateway: HostPort;
  /** Where sites reach the gateway. */
  gateways: string[];
  peer: PeerAddress;
}

/** Works out every address before anything starts, so that a port in use is the first error reported. */
export async function planAddresses({
  listen,
  gateway: gatewayListen,
  advertise,
  peerAddress,
}: Settings): Promise<Addresses> {
  const api = await available('listen', listen);
  const gateway = await available('gateway', gatewayListen);

  const ownAddress = joinHostPort({ ...gateway, host: isWildcard(gateway.host) ? hostname() : gateway.host });
  const advertised = (advertise ?? [parseInput(hostPort, ownAddress, 'advertise')]).map(splitHostPort);
  if (advertised.some(({ host }) => isWildcard(host))) {
    throw new BeachheadError(
      'InvalidInput',
      'advertise: must be a name or address at which sites reach this server',
    );
  }

  const localApiHost = isWildcard(api.host) ? 'localhost' : api.host;
  const publicNames = advertised.map(({ host }) => host);
  const apiNames = isWildcard(api.host)
    ? [...publicNames, 'localhost', '127.0.0.1', '::1']
    : [api.host, ...publicNames];
  const tls = !isLoopback(api.host);
  const urlAt = (host: string): string => `${tls ? 'https' : 'http'}://${joinHostPort({ ...api, host })}`;
  return {
    api,
    apiNames: tls ? apiNames : undefined,
    apiUrl: urlAt(apiNames[0] ?? localApiHost),
    localApiUrl: urlAt(localApiHost),
    gateway,
    gateways: advertised.map(({ host, port }) => joinHostPort({ host, port: port || gateway.port })),
    peer: { address: peerAddress ?? ownAddress, name: publicNames[0] ?? '' },
  };
}

/** Turns port 0 into a free port. */
async function available(setting: string, address: string): Promise<HostPort> {
  const wanted = splitHostPort(address);
  const port = await tryPort(wanted.host, wanted.port).catch((error: unknown) => {
    throw new BeachheadError('InvalidInput', `${setting}: cannot listen on ${address} (${messageOf(error)})`);
  });
  if (port !== undefined) return { ...wanted, port };
  throw new BeachheadError(
    'PortInUse',
    `${address} is in use. Stop what has it, or choose another with --${setting}.`,
  );
}
