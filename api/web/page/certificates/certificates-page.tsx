import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { CertificateStatus, Role } from '../../../../model/certificates/requests';
import { DAY, MINUTE } from '../../../../model/values/quantities';
import { formatTime } from '../../../../model/values/text';
import { useLive } from '../data/live';
import { place } from '../data/navigation';
import type { Query } from '../data/addresses';
import { may } from '../data/session';
import { Actions } from '../forms/actions';
import { ChoiceFilter, Filters, TextFilter } from '../kit/filters';
import { Heading } from '../kit/layout';
import { State, SystemLink, When } from '../kit/marks';
import { Loaded } from '../kit/notices';
import { Prose } from '../kit/prose';
import { SelectionBar, selectionOf } from '../kit/selection';
import { Pages, ROWS, Table, useOffset } from '../kit/table';
import { counted } from '../kit/words';
import { renew, RENEW_DUE } from './actions';

const ROLES: Record<Role, { label: string; kind?: string }> = {
  proxy: { label: 'Proxy, to its clients', kind: 'proxy' },
  'proxy-identity': { label: 'Proxy, to the server', kind: 'proxy' },
  node: { label: 'Node', kind: 'node' },
  cluster: { label: 'Cluster', kind: 'cluster' },
  gateway: { label: 'Gateway' },
  api: { label: 'API' },
  ca: { label: 'CA' },
};

const ROLE_CHOICES = {
  '': 'All roles',
  ...Object.fromEntries(Object.entries(ROLES).map(([role, { label }]) => [role, label])),
};
const WITHIN = { '': 'Any expiry', '7d': 'Within 7 days', '30d': 'Within 30 days', '90d': 'Within 90 days' };

const keyOf = ({ role, name, fingerprint = '' }: CertificateStatus): string =>
  `${role}/${name}/${role === 'ca' ? fingerprint : ''}`;

const selection = selectionOf(keyOf, ({ name, role }) => `${name} (${role})`);

/** The soonest to expire come first, and before them those that are missing. */
function chosen(all: CertificateStatus[], { search = '', role, within }: Query): CertificateStatus[] {
  const limit = within ? Date.now() + parseInt(within) * DAY : Infinity;
  const word = search.trim().toLowerCase();
  const expiry = ({ notAfter }: CertificateStatus): number => (notAfter ? Date.parse(notAfter) : 0);
  return all
    .filter((each) => (role ?? each.role) === each.role && expiry(each) < limit)
    .filter(({ name, names = [], state }) => [name, state, ...names].some((text) => text.includes(word)))
    .sort((a, b) => expiry(a) - expiry(b));
}

export function CertificatesPage(): JSX.Element {
  const { query } = place.use();
  const offset = useOffset();
  // The server reads every certificate for this list, so it is asked seldom.
  const certificates = useLive<CertificateStatus[]>('/certificates', { every: 10 * MINUTE });
  const found = useMemo(() => chosen(certificates.value ?? [], query), [certificates.value, query]);
  const selected = selection.use();
  const renewable = selected.filter(({ renews, role }) => renews && role !== 'ca');
  return (
    <>
      <Heading title="Certificates" about="The soonest to expire come first.">
        <Actions of={[RENEW_DUE]} />
      </Heading>
      <Filters>
        <TextFilter name="search" label="Search" placeholder="Search names and states" eager />
        <ChoiceFilter name="role" label="Role" choices={ROLE_CHOICES} />
        <ChoiceFilter name="within" label="Expiry" choices={WITHIN} />
      </Filters>
      <SelectionBar of={selection}>
        <Actions of={[renew(renewable)]} onDone={selection.clear} />
        {renewable.length < selected.length && (
          <small>
            Beachhead cannot renew {counted(selected.length - renewable.length, 'certificate')} of these.
          </small>
        )}
      </SelectionBar>
      <Loaded from={certificates}>
        {() => (
          <>
            <Table
              rows={found.slice(offset, offset + ROWS)}
              keyOf={keyOf}
              empty="No certificate matches."
              selection={may('POST /renewals') ? selection : undefined}
              columns={{
                Name: ({ name, role, failure, warning = failure }) => (
                  <>
                    {ROLES[role].kind ? <SystemLink kind={ROLES[role].kind} name={name} /> : name}
                    {warning && (
                      <small>
                        <Prose of={warning} />
                      </small>
                    )}
                  </>
                ),
                Role: ({ role }) => ROLES[role].label,
                State: ({ state, oldRoot }) => (
                  <>
                    <State of={state} />
                    {oldRoot && <small>From the old root</small>}
                  </>
                ),
                Expires: ({ notAfter }) => (
                  <>
                    <When at={notAfter} />
                    {notAfter && <small>{formatTime(notAfter)}</small>}
                  </>
                ),
                Renews: ({ renews, renewsAt }) => (renews ? <When at={renewsAt} /> : 'By hand'),
              }}
            />
            <Pages total={found.length} />
          </>
        )}
      </Loaded>
    </>
  );
}
