import type { JSX } from 'preact';
import type { HealthEvent } from '../../../model/health/events';
import type { Verdict } from '../../../model/health/verdict';
import { useLive } from './api';
import { Problem, State, Table, When } from './parts';

const EVENTS_SHOWN = 20;

export function Health({ of: { problems, healthReason, healthSeenAt } }: { of: Verdict }): JSX.Element {
  if (problems.length === 0)
    return (
      <p class="quiet">
        {healthReason} Seen <When at={healthSeenAt} />.
      </p>
    );
  return (
    <ul class="problems" aria-label="Problems">
      {problems.map(({ code, health, reason, since, command, onHost }) => (
        <li key={code}>
          <State of={health} /> {reason}
          {since && (
            <small>
              It began <When at={since} />.
            </small>
          )}
          {command && (
            <small>
              Next{onHost && `, on ${onHost}`}: <code>{command}</code>
            </small>
          )}
        </li>
      ))}
    </ul>
  );
}

export function Events({ name }: { name: string }): JSX.Element {
  const query = new URLSearchParams({ name, limit: String(EVENTS_SHOWN) });
  const { value: events, error } = useLive<HealthEvent[]>(`/events?${String(query)}`, 30_000);
  return (
    <>
      <h2>Events</h2>
      <Problem>{events && error}</Problem>
      {events && (
        <Table
          head={['What', 'Event', 'When']}
          empty="None in the last week."
          rows={events.map(({ at, type, message }, index) => [
            String(index),
            message,
            type,
            <When at={at} />,
          ])}
        />
      )}
    </>
  );
}
