import type { JSX } from 'preact';
import type { AuditView } from '../../../../model/fleet/audit';
import { formatTime } from '../../../../model/values/text';
import { addressOfOperation, withQuery } from '../data/addresses';
import { useLive } from '../data/live';
import { place } from '../data/navigation';
import { DayFilter, Filters, TextFilter } from '../kit/filters';
import { Heading } from '../kit/layout';
import { State } from '../kit/marks';
import { Loaded } from '../kit/notices';
import { OlderPages, Table } from '../kit/table';
import { formatCount } from '../kit/words';

export function AuditPage(): JSX.Element {
  return (
    <>
      <Heading title="Audit trail" about="Who changed what, and who was refused. The newest come first." />
      <AuditTrail />
    </>
  );
}

/** The entries about one subject, or else about the one that the filter names. */
export function AuditTrail({ of }: { of?: string }): JSX.Element {
  const { subject, actor, since, until, page } = place.use().query;
  const entries = useLive<AuditView[]>(
    withQuery('/audit', { subject: of ?? subject, actor, since, until, page }),
    { every: 30_000 },
  );
  return (
    <>
      <Filters>
        {of === undefined && (
          <TextFilter name="subject" label="Subject" placeholder="A site, a token or an operation" />
        )}
        <TextFilter name="actor" label="Who" placeholder="A person or a token" />
        <DayFilter name="since" label="From" />
        <DayFilter name="until" label="To" />
      </Filters>
      <Loaded from={entries}>
        {(rows) => (
          <>
            <Table
              rows={rows}
              empty={entries.nextPage ? 'None among these. There may be older ones.' : 'No entry matches.'}
              columns={{
                What: (entry) => <What of={entry} />,
                Changes: (entry) => <Changes of={entry} />,
                Outcome: (entry) => <State of={outcomeOf(entry)} />,
                Who: ({ token, address }) => (
                  <>
                    {token}
                    <small>{address}</small>
                  </>
                ),
                When: ({ at }) => <time dateTime={at}>{formatTime(at)}</time>,
              }}
            />
            <OlderPages next={entries.nextPage} />
          </>
        )}
      </Loaded>
    </>
  );
}

/** A request that started an operation has done nothing yet, so its own status says little. */
function outcomeOf({ status, operation, operationState }: AuditView): string {
  if (status === undefined) return 'unknown';
  if (status >= 400) return status < 500 ? 'refused' : 'failed';
  return operation === undefined ? 'done' : (operationState ?? 'started');
}

function What({
  of: { action, request, subject, sites = [], operation, omitted },
}: {
  of: AuditView;
}): JSX.Element {
  const names = [...new Set([subject ?? [], sites].flat())];
  return (
    <>
      {operation ? <a href={addressOfOperation({ id: operation })}>{action}</a> : action}
      <small>{names.length > 0 ? names.join(', ') : request}</small>
      {omitted !== undefined && <small>{formatCount(omitted)} more sites and changes are not listed.</small>}
    </>
  );
}

function Changes({ of: { changes = [] } }: { of: AuditView }): JSX.Element | null {
  if (changes.length === 0) return null;
  return (
    <ul class="changes">
      {changes.map(({ subject, field, before, after }, index) => (
        <li key={index}>
          {subject} {field}:{' '}
          {before !== undefined && (
            <>
              <del>{before}</del> →{' '}
            </>
          )}
          {after === undefined ? 'none' : <ins>{after}</ins>}
        </li>
      ))}
    </ul>
  );
}
