/** Who may do what. Whatever this table does not list is refused to everyone. */
import { BeachheadError } from '../errors';
import type { Caller, Rights, TokenRole } from './access';

/**
 * A request that `reveals` fetches a secret. One that `uploads` is one of many parts of a change, and is not audited by
 * itself.
 */
export type Effect = 'reads' | 'reveals' | 'changes' | 'uploads';

export interface Permission {
  /** The least role that may. */
  role: 'viewer' | 'operator' | 'admin';
  /** `fleet` is refused to a caller with a selector. With `sites`, the route keeps such a caller to its own sites. */
  reach: 'sites' | 'fleet';
  /** By default a GET `reads`, and all else `changes`. */
  effect?: Effect;
  /** It is part of publishing boot files, so an uploader may too. */
  uploader?: true;
}

const VIEWER = { role: 'viewer', reach: 'sites' } as const;
const OPERATOR = { role: 'operator', reach: 'sites' } as const;
const ADMIN = { role: 'admin', reach: 'sites' } as const;
const FLEET_VIEWER = { role: 'viewer', reach: 'fleet' } as const;
const FLEET_ADMIN = { role: 'admin', reach: 'fleet' } as const;

/** The routes are under /api/v1, but for /metrics. The last entries stand for the server's other protocols. */
const TABLE = {
  'GET /systems': VIEWER,
  'GET /status': VIEWER,
  'GET /events': VIEWER,
  'GET /savings': VIEWER,
  'GET /metrics': VIEWER,
  'GET /audit': VIEWER,
  'GET /unknown': VIEWER,

  'GET /operations': VIEWER,
  'GET /operations/:id': { ...VIEWER, uploader: true },
  'POST /operations/:id/cancel': OPERATOR,
  'POST /operations/:id/approve': ADMIN,

  'GET /nodes': VIEWER,
  'GET /nodes/:name': VIEWER,
  'GET /nodes/:name/status': VIEWER,
  'GET /nodes/:name/certificates': VIEWER,
  'GET /nodes/:name/logs': VIEWER,
  'GET /nodes/:name/support': VIEWER,
  'PATCH /nodes/:name': OPERATOR,
  'DELETE /nodes/:name': OPERATOR,
  // Whoever has a join line can make any machine that node, and so gets the keys of its proxies and its cluster.
  'POST /nodes': ADMIN,
  'POST /nodes/:name/token': ADMIN,
  'POST /nodes/:name/adoption': FLEET_ADMIN,

  'GET /invitations': VIEWER,
  'POST /invitations': ADMIN,
  'DELETE /invitations/:name': OPERATOR,
  'GET /join-requests': VIEWER,
  'POST /join-requests/:name/approval': ADMIN,
  'DELETE /join-requests/:name': OPERATOR,

  'GET /commands/:id': VIEWER,
  'POST /commands': ADMIN,
  'GET /commands/:id/line': { ...ADMIN, effect: 'reveals' },
  'GET /commands/:id/nodes/:name': { ...ADMIN, effect: 'reveals' },
  'GET /nodes/:name/tunnels/:port': { ...ADMIN, effect: 'changes' },

  'GET /proxies': VIEWER,
  'GET /proxies/:fqdn': VIEWER,
  'GET /proxies/:fqdn/status': VIEWER,
  'GET /proxies/:fqdn/report': VIEWER,
  'GET /proxies/:fqdn/clients': VIEWER,
  'GET /proxies/:fqdn/client-setup': VIEWER,
  'POST /proxies': OPERATOR,
  'PATCH /proxies/:fqdn': OPERATOR,
  'DELETE /proxies/:fqdn': OPERATOR,
  'POST /warmings': OPERATOR,
  'POST /purges': OPERATOR,
  // A tarball has the proxy's keys, and under Uyuni the SSH key that its clients let in as root.
  'GET /proxies/:fqdn/config': { ...ADMIN, effect: 'reveals' },
  'POST /proxy-imports': ADMIN,
  'POST /proxies/:fqdn/adoption': FLEET_ADMIN,

  'GET /boot-files': { ...FLEET_VIEWER, uploader: true },
  'GET /boot-files/:digest': { ...FLEET_ADMIN, effect: 'reveals', uploader: true },
  'PUT /boot-files/:digest': { ...FLEET_ADMIN, effect: 'uploads', uploader: true },
  'POST /cobbler-syncs': { ...FLEET_ADMIN, uploader: true },

  'GET /clusters': VIEWER,
  'GET /clusters/:name': VIEWER,
  'GET /clusters/:name/backups': VIEWER,
  'POST /clusters/:name/backups': OPERATOR,
  'POST /clusters': ADMIN,
  'PATCH /clusters/:name': ADMIN,
  'DELETE /clusters/:name': ADMIN,
  'PUT /clusters/:name/members/:node': ADMIN,
  'PATCH /clusters/:name/members/:node': ADMIN,
  'DELETE /clusters/:name/members/:node': ADMIN,
  'POST /clusters/:name/credentials': ADMIN,
  'POST /clusters/:name/upgrade': ADMIN,
  'POST /clusters/:name/recovery': ADMIN,
  // It makes a node of every host in the swarm, whichever region that is in.
  'POST /clusters/:name/adoption': FLEET_ADMIN,

  'GET /certificates': VIEWER,
  'GET /authorities': VIEWER,
  'POST /renewals': OPERATOR,
  'POST /revocations': OPERATOR,
  'POST /rotations': FLEET_ADMIN,
  'PUT /authorities/serving': FLEET_ADMIN,

  'GET /images': VIEWER,
  // An upgrade takes no image: sites get those that an admin has pushed.
  'POST /upgrades': OPERATOR,
  'POST /images': FLEET_ADMIN,

  'GET /fleet': VIEWER,
  'POST /fleet/plan': { ...VIEWER, effect: 'reads' },
  'POST /fleet/apply': ADMIN,

  'GET /secrets': FLEET_VIEWER,
  'PUT /secrets/:name': FLEET_ADMIN,
  'DELETE /secrets/:name': FLEET_ADMIN,
  'GET /tokens': FLEET_VIEWER,
  'POST /tokens': FLEET_ADMIN,
  'DELETE /tokens/:name': FLEET_ADMIN,

  'GET /doctor': FLEET_VIEWER,
  'GET /addresses': FLEET_VIEWER,
  'PUT /uyuni': FLEET_ADMIN,
  'POST /server/backups': FLEET_ADMIN,
  'POST /server/resume': FLEET_ADMIN,

  // Temporal knows no selectors, and a workflow that is started there passes none of the API's checks.
  'Temporal: read': { ...FLEET_VIEWER, effect: 'reads' },
  'Temporal: change': FLEET_ADMIN,
  'Temporal: run a worker': FLEET_ADMIN,
  'Uyuni: auth.login': { ...FLEET_VIEWER, effect: 'reads' },
  'Uyuni: proxy.containerConfig': FLEET_ADMIN,
} as const satisfies Record<string, Permission>;

export type Route = keyof typeof TABLE;

export const PERMISSIONS: ReadonlyMap<string, Permission> = new Map(Object.entries(TABLE));

const RANKS: Record<TokenRole, number> = { uploader: 0, viewer: 1, 'read-only': 1, operator: 2, admin: 3 };

/** The server may still refuse the request for the sites or the fields that it names. */
export function mayUse(caller: Rights, route: Route): boolean {
  return refusalOf({ name: '', ...caller }, route) === undefined;
}

export function refusalOf(caller: Caller, route: string): BeachheadError | undefined {
  const permission = PERMISSIONS.get(route);
  if (!permission) return new BeachheadError('Refused', `No role may use ${route}.`);
  if (caller.role === 'uploader') return permission.uploader ? undefined : onlyPublishes(caller);
  if (RANKS[caller.role] < RANKS[permission.role]) {
    const is = caller.role === 'operator' ? "is an operator's" : 'is read-only';
    const needed = permission.role === 'admin' ? "an admin's" : "an operator's or an admin's";
    return new BeachheadError('Refused', `The token ${caller.name} ${is}, and this needs ${needed}.`);
  }
  return permission.reach === 'fleet' && caller.selector !== undefined
    ? concernsTheFleet(caller, 'This')
    : undefined;
}

export function concernsTheFleet({ name, selector = '' }: Caller, what: string): BeachheadError {
  return new BeachheadError(
    'Refused',
    `${what} concerns the whole fleet, and the token ${name} is only for ${selector}. Use one with no selector.`,
  );
}

export function onlyPublishes({ name }: Caller): BeachheadError {
  return new BeachheadError(
    'Refused',
    `The token ${name} can only publish boot files, with "beachhead cobbler sync --tree DIR". Use another for this.`,
  );
}

function effectOf(route: string): Effect {
  return PERMISSIONS.get(route)?.effect ?? (route.startsWith('GET ') ? 'reads' : 'changes');
}

/** Whether an allowed request goes into the audit trail. Refused requests always do. */
export function isAudited(route: string): boolean {
  return ['changes', 'reveals'].includes(effectOf(route));
}
