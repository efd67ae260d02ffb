/** The server's advice names commands, since most of it is read in a terminal. Here is where the page does the same. */
import type { Route } from '../../../../model/fleet/permissions';
import { addressOf } from '../data/addresses';

export interface CommandPlace {
  label: string;
  address: string;
  /** What the user must be allowed to call there. */
  route: Route;
}

type Finder = (name: string, flags: string[]) => CommandPlace | false;

const at = (label: string, route: Route, ...place: Parameters<typeof addressOf>): CommandPlace => ({
  label,
  route,
  address: addressOf(...place),
});

const PLACES = new Map<string, Finder>(
  Object.entries({
    'node list': () => at('Nodes', 'GET /systems', 'systems', '', { kind: 'node' }),
    'node add': (name, flags) =>
      flags.includes('--replace')
        ? name !== '' && at('Replace the host', 'POST /nodes', 'node', name, { do: 'replace' })
        : flags.length === 0 && at('Add node', 'POST /nodes', 'add-node', '', { name }),
    'node token': (name) =>
      name !== '' && at('Get a join command', 'POST /nodes/:name/token', 'node', name, { do: 'join' }),
    'node status': (name) => name !== '' && at(`Open ${name}`, 'GET /nodes/:name', 'node', name),
    'node remove': (name) =>
      name !== '' && at('Remove', 'DELETE /nodes/:name', 'node', name, { do: 'remove' }),
    'node logs': (name, [flag, proxy]) =>
      name !== '' &&
      at('Read the log', 'GET /nodes/:name/logs', flag === '--proxy' ? 'proxy' : 'node', proxy ?? name, {
        tab: 'logs',
      }),
    'node requests': () => at('Invitations', 'GET /join-requests', 'invitations'),
    'invitation list': () => at('Invitations', 'GET /invitations', 'invitations'),
    'proxy list': () => at('Proxies', 'GET /systems', 'systems', '', { kind: 'proxy' }),
    'proxy show': (name) => name !== '' && at(`Open ${name}`, 'GET /proxies/:fqdn', 'proxy', name),
    'proxy set': (name) =>
      name !== '' && at('Change the proxy', 'PATCH /proxies/:fqdn', 'change-proxy', name),
    'proxy config': (name) =>
      name !== '' && at('Get its tarball', 'GET /proxies/:fqdn/config', 'proxy', name, { tab: 'set-up' }),
    'cert list': () => at('Certificates', 'GET /certificates', 'certificates'),
    'cert renew': (name) =>
      name !== '' && at('Renew', 'POST /renewals', 'certificates', '', { search: name }),
    'cluster list': () => at('Clusters', 'GET /systems', 'systems', '', { kind: 'cluster' }),
    'cluster status': (name) => name !== '' && at(`Open ${name}`, 'GET /clusters/:name', 'cluster', name),
    'cluster recover': (name) =>
      name !== '' && at('Recovery', 'POST /clusters/:name/recovery', 'cluster', name),
    'cluster backup': (name) =>
      name !== '' && at('Back up', 'POST /clusters/:name/backups', 'cluster', name, { do: 'back-up' }),
    'operation list': () => at('Operations', 'GET /operations', 'operations'),
    'operation show': (id) => id !== '' && at('Open the operation', 'GET /operations/:id', 'operation', id),
    upgrade: (name) => name !== '' && at('Upgrade', 'POST /upgrades', 'node', name, { do: 'upgrade' }),
  } satisfies Record<string, Finder>),
);

export function placeOfCommand(command: string): CommandPlace | undefined {
  const [program, ...words] = command.split(' ').map((word) => word.replace(/^'(.*)'$/, '$1'));
  const length = PLACES.has(words[0] ?? '') ? 1 : 2;
  const rest = words.slice(length);
  // A word in capitals, such as NAME, stands for what the user is to choose.
  const name = /^(-|[A-Z]+$)/.test(rest[0] ?? '') ? '' : (rest[0] ?? '');
  const find = program === 'beachhead' ? PLACES.get(words.slice(0, length).join(' ')) : undefined;
  return find?.(name, rest.slice(rest[0]?.startsWith('-') ? 0 : 1)) || undefined;
}
