import type { JSX } from 'preact';
import type { ProblemGroup, SystemsPage } from '../../../../model/fleet/systems';
import type { HealthEvent } from '../../../../model/health/events';
import type { FleetStatus } from '../../../../model/health/status';
import { health } from '../../../../model/health/verdict';
import type { WaitingHost } from '../../../../model/nodes/invitations';
import type { OperationView } from '../../../../model/views';
import { addressOf } from '../data/addresses';
import { useLive } from '../data/live';
import { EventType } from '../health/events';
import { Problems } from '../health/problems';
import { Card, Heading } from '../kit/layout';
import { State, SystemLink, toneOf, When } from '../kit/marks';
import { Loaded, Notice } from '../kit/notices';
import { Prose } from '../kit/prose';
import { capitalised, counted, formatCount, named } from '../kit/words';
import { OperationLine } from '../operations/operations-page';
import { AddButtons } from '../systems/systems-page';
import { Savings } from './savings';

/** The server counts and groups, so this page fetches as little for 5,000 sites as for five. */
export function OverviewPage(): JSX.Element {
  const fleet = useLive<SystemsPage>('/systems?limit=1');
  const server = useLive<FleetStatus>('/status?kind=server', { every: 30_000 });
  // Waiting hosts have a notice of their own, which a user with a selector gets too.
  const ofServer = server.value?.problems.filter(({ code }) => code !== 'hosts-waiting') ?? [];
  const waiting = useLive<WaitingHost[]>('/join-requests', { every: 30_000 }).value ?? [];
  return (
    <>
      <Heading title="Overview" about={fleet.value && summaryOf(fleet.value)}>
        <AddButtons />
      </Heading>
      {ofServer.length > 0 && (
        <Problems of={ofServer.map((each) => ({ ...each, reason: `The server: ${each.reason}` }))} />
      )}
      {waiting.length > 0 && (
        <Notice tone="info">
          Waiting for approval:{' '}
          <a href={addressOf('invitations')}>
            {named(
              waiting.map(({ name }) => name),
              'host',
            )}
          </a>
        </Notice>
      )}
      <Loaded from={fleet}>{(page) => page.total > 0 && <Counts of={page} />}</Loaded>
      <div class="columns wide-first">
        <div class="stack">
          {fleet.value && <Attention of={fleet.value} />}
          <RecentEvents />
        </div>
        <div class="stack">
          <Savings />
          <Running />
        </div>
      </div>
    </>
  );
}

function summaryOf({ total, needingAttention }: SystemsPage): string {
  if (total === 0) return 'Nothing yet. Add a node, and then a proxy on it.';
  if (needingAttention === 0) return `${counted(total, 'system')}, and none needs attention.`;
  return `${formatCount(needingAttention)} of ${counted(total, 'system')} ${needingAttention === 1 ? 'needs' : 'need'} attention.`;
}

function Counts({ of: { counts } }: { of: SystemsPage }): JSX.Element {
  return (
    <nav class="tiles" aria-label="Health">
      {health.options.map((each) => (
        <a
          key={each}
          class={`card ${counts[each] > 0 ? (toneOf(each) ?? '') : 'none'}`}
          href={addressOf('systems', '', { health: each })}
        >
          <span>{each === 'ok' ? 'OK' : capitalised(each)}</span>{' '}
          <strong class="figure">{formatCount(counts[each])}</strong>
        </a>
      ))}
    </nav>
  );
}

function Attention({ of: { problems } }: { of: SystemsPage }): JSX.Element {
  return (
    <Card title="Needs attention">
      {problems.length === 0 ? (
        <p class="empty">Nothing does.</p>
      ) : (
        <ul class="feed">
          {problems.map((group) => (
            <Group key={`${group.kind}/${group.code}/${group.health}`} of={group} />
          ))}
        </ul>
      )}
    </Card>
  );
}

function Group({
  of: { kind, code, health: state, count, reason, since, names },
}: {
  of: ProblemGroup;
}): JSX.Element {
  const address =
    count === 1 && code !== 'not-on-record'
      ? addressOf(kind, names[0])
      : addressOf('systems', '', { kind, problem: code });
  return (
    <li>
      <State of={state} />
      <div>
        <a href={address}>{count === 1 ? names[0] : counted(count, kind)}</a>
        {count > 1 && <span class="quiet"> such as {names[0]}</span>}
        <small>
          <Prose of={reason} />
        </small>
      </div>
      {since && <When at={since} />}
    </li>
  );
}

function RecentEvents(): JSX.Element {
  return (
    <Card title="Recent events" aside={<a href={addressOf('events')}>All events</a>}>
      <Loaded from={useLive<HealthEvent[]>('/events?limit=6', { every: 15_000 })}>
        {(events) =>
          events.length === 0 ? (
            <p class="empty">None in the last week.</p>
          ) : (
            <ul class="feed">
              {events.map((event, index) => (
                <li key={index}>
                  <EventType of={event} />
                  <div>
                    <SystemLink {...event} />
                    <small>
                      <Prose of={event.message} />
                    </small>
                  </div>
                  <When at={event.at} />
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </Card>
  );
}

function Running(): JSX.Element {
  return (
    <Card title="Running now" aside={<a href={addressOf('operations')}>All operations</a>}>
      <Loaded from={useLive<OperationView[]>('/operations?state=running&limit=5')}>
        {(operations) =>
          operations.length === 0 ? (
            <p class="empty">No operation is running.</p>
          ) : (
            <ul class="feed">
              {operations.map((each) => (
                <li key={each.run}>
                  <div>
                    <OperationLine of={each} />
                  </div>
                  <When at={each.startedAt} />
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </Card>
  );
}
