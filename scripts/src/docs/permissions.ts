/** Who may use each route, from the table of permissions. */
import { isAudited, PERMISSIONS } from '../../../model/fleet/permissions';
import { code, table } from './markdown';

export function renderPermissions(): string {
  return table(
    ['Route', 'Least role', 'With a selector', 'Audited'],
    Array.from(PERMISSIONS, ([route, { role, reach, uploader }]) => [
      code(route),
      uploader ? `${role}, or uploader` : role,
      reach === 'sites' ? 'Its own sites' : 'Refused',
      isAudited(route) ? 'Yes' : '',
    ]),
  );
}
