/** Every page, by the first part of its address. */
import type { JSX } from 'preact';
import type { Route } from '../../../model/fleet/permissions';
import { AuditPage } from './access/audit-page';
import { TokensPage } from './access/tokens-page';
import { CertificatesPage } from './certificates/certificates-page';
import { ClusterPage } from './clusters/cluster-page';
import { EventsPage } from './health/events';
import type { IconName } from './kit/icon';
import { InvitationsPage } from './nodes/invitations-page';
import { AddNodePage, NodePage } from './nodes/node-page';
import { OperationPage } from './operations/operation-page';
import { OperationsPage } from './operations/operations-page';
import { UpgradesPage } from './operations/upgrades-page';
import { OverviewPage } from './overview/overview-page';
import { AddProxyPage, ChangeProxyPage, ProxyPage } from './proxies/proxy-page';
import { SystemsPage } from './systems/systems-page';

export interface Page {
  Content: (props: { name: string }) => JSX.Element;
  /** It is of no use to someone who may not call this. */
  needs: Route;
  /** Its own entry in the menu. */
  menu?: { label: string; icon: IconName };
  /** The page whose entry in the menu stands for it. */
  under?: string;
}

export const PAGES = new Map<string, Page>([
  ['', { Content: OverviewPage, needs: 'GET /systems', menu: { label: 'Overview', icon: 'overview' } }],
  ['systems', { Content: SystemsPage, needs: 'GET /systems', menu: { label: 'Systems', icon: 'systems' } }],
  ['events', { Content: EventsPage, needs: 'GET /events', menu: { label: 'Events', icon: 'events' } }],
  [
    'operations',
    { Content: OperationsPage, needs: 'GET /operations', menu: { label: 'Operations', icon: 'operations' } },
  ],
  [
    'upgrades',
    { Content: UpgradesPage, needs: 'GET /images', menu: { label: 'Upgrades', icon: 'upgrades' } },
  ],
  [
    'certificates',
    {
      Content: CertificatesPage,
      needs: 'GET /certificates',
      menu: { label: 'Certificates', icon: 'certificates' },
    },
  ],
  [
    'invitations',
    {
      Content: InvitationsPage,
      needs: 'GET /invitations',
      menu: { label: 'Invitations', icon: 'invitations' },
    },
  ],
  ['tokens', { Content: TokensPage, needs: 'GET /tokens', menu: { label: 'Tokens', icon: 'tokens' } }],
  ['audit', { Content: AuditPage, needs: 'GET /audit', menu: { label: 'Audit trail', icon: 'audit' } }],
  ['node', { Content: NodePage, needs: 'GET /nodes/:name', under: 'systems' }],
  ['proxy', { Content: ProxyPage, needs: 'GET /proxies/:fqdn', under: 'systems' }],
  ['cluster', { Content: ClusterPage, needs: 'GET /clusters/:name', under: 'systems' }],
  ['add-node', { Content: AddNodePage, needs: 'POST /nodes', under: 'systems' }],
  ['add-proxy', { Content: AddProxyPage, needs: 'POST /proxies', under: 'systems' }],
  ['change-proxy', { Content: ChangeProxyPage, needs: 'PATCH /proxies/:fqdn', under: 'systems' }],
  ['operation', { Content: OperationPage, needs: 'GET /operations/:id', under: 'operations' }],
]);
