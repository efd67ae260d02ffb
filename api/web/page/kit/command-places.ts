/** The server's advice names commands, since most of it is read in a terminal. Here is where the page does the same. */
import type { Route } from '../../../../model/fleet/permissions';
import { addressOf } from '../data/addresses';

export interface CommandPlace {
  label: string;
  address: string;
  /** What the user must be allowed to call there. */
  route: Route;
}

type Finder = (name: string, flags: string[]) => CommandPlace | undefined;

function at(label: string, route: Route, ...place: Parameters<typeof addressOf>): CommandPlace {
  return { label, route, address: addressOf(...place) };
}

const LISTS: Record<string, CommandPlace> = {
  'node list': at('Nodes', 'GET /systems', 'systems', '', { kind: 'node' }),
  'node requests': at('Invitations', 'GET /join-requests', 'invitations'),
  'invitation list': at('Invitations', 'GET /invitations', 'invitations'),
  'proxy list': at('Proxies', 'GET /systems', 'systems', '', { kind: 'proxy' }),
  'cert list': at('Certificates', 'GET /certificates', 'certificates'),
  'cluster list': at('Clusters', 'GET /systems', 'systems', '', { kind: 'cluster' }),
  'operation list': at('Operations', 'GET /operations', 'operations'),
};

/** Each of these commands takes a name first. */
const ABOUT_ONE: Record<string, Finder> = {
  'node add': (name, flags) => {
    if (flags.length === 0) return at('Add node', 'POST /nodes', 'add-node', '', { name });
    return flags[0] === '--replace'
      ? at('Replace the host', 'POST /nodes', 'node', name, { do: 'replace' })
      : undefined;
  },
  'node token': (name) => at('Get a join command', 'POST /nodes/:name/token', 'node', name, { do: 'join' }),
  'node status': (name) => at(`Open ${name}`, 'GET /nodes/:name', 'node', name),
  'node remove': (name) => at('Remove', 'DELETE /nodes/:name', 'node', name, { do: 'remove' }),
  'node logs': (name, [flag, proxy]) =>
    flag === '--proxy'
      ? at('Read the log', 'GET /nodes/:name/logs', 'proxy', proxy, { tab: 'logs' })
      : at('Read the log', 'GET /nodes/:name/logs', 'node', name, { tab: 'logs' }),
  'proxy show': (name) => at(`Open ${name}`, 'GET /proxies/:fqdn', 'proxy', name),
  'proxy set': (name) => at('Change the proxy', 'PATCH /proxies/:fqdn', 'change-proxy', name),
  'proxy config': (name) =>
    at('Get its tarball', 'GET /proxies/:fqdn/config', 'proxy', name, { tab: 'set-up' }),
  'cert renew': (search) => at('Renew', 'POST /renewals', 'certificates', '', { search }),
  'cluster status': (name) => at(`Open ${name}`, 'GET /clusters/:name', 'cluster', name),
  'cluster recover': (name) => at('Recovery', 'POST /clusters/:name/recovery', 'cluster', name),
  'cluster backup': (name) =>
    at('Back up', 'POST /clusters/:name/backups', 'cluster', name, { do: 'back-up' }),
  'operation show': (id) => at('Open the operation', 'GET /operations/:id', 'operation', id),
  upgrade: (name) => at('Upgrade', 'POST /upgrades', 'node', name, { do: 'upgrade' }),
};

export function placeOfCommand(command: string): CommandPlace | undefined {
  const [, verb = '', rest = ''] = /^beachhead (upgrade|[a-z]+ [a-z]+)(?: (.*))?$/.exec(command) ?? [];
  const [name = '', ...flags] = rest.split(' ').map((word) => word.replace(/^'(.*)'$/, '$1'));
  // A word in capitals, such as NAME, stands for what the user is to choose.
  const isNamed = !/^(-|[A-Z]*$)/.test(name);
  return LISTS[verb] ?? (isNamed ? ABOUT_ONE[verb]?.(name, flags) : undefined);
}
