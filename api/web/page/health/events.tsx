import type { JSX } from 'preact';
import type { HealthEvent } from '../../../../model/health/events';
import { withQuery } from '../data/addresses';
import { useLive } from '../data/live';
import { place } from '../data/navigation';
import { ChoiceFilter, Filters, TextFilter } from '../kit/filters';
import { Heading } from '../kit/layout';
import { State, SystemLink, toneOf, When } from '../kit/marks';
import { Loaded } from '../kit/notices';
import { Prose } from '../kit/prose';
import { Pages, ROWS, Table, useOffset } from '../kit/table';

const PERIODS = { '1d': 'The last day', '': 'The last week', '30d': 'The last 30 days' };
const WORDS = { started: 'problem', ended: 'resolved', repaired: 'repaired' };
const MOST = 10_000;

export function EventsPage(): JSX.Element {
  return (
    <>
      <Heading
        title="Events"
        about="Problems that started or ended, and repairs that nodes made by themselves."
      />
      <Events />
    </>
  );
}

/** Those of one system, or else of the one that the filter names. */
export function Events({ of }: { of?: string }): JSX.Element {
  const { name = of, since } = place.use().query;
  const offset = useOffset();
  // One more than is shown tells whether there is a next page.
  const limit = String(Math.min(MOST, offset + ROWS + 1));
  const events = useLive<HealthEvent[]>(withQuery('/events', { name: of ?? name, since, limit }), {
    every: 15_000,
  });
  return (
    <>
      <Filters>
        {of === undefined && (
          <TextFilter name="name" label="System" placeholder="A node, a proxy or a cluster" />
        )}
        <ChoiceFilter name="since" label="Period" choices={PERIODS} />
      </Filters>
      <Loaded from={events}>
        {(all) => (
          <>
            <Table
              rows={all.slice(offset, offset + ROWS)}
              empty="Nothing has happened in that time."
              columns={{
                What: ({ message }) => <Prose of={message} />,
                System: of === undefined && ((event) => <SystemLink {...event} />),
                Event: (event) => <EventType of={event} />,
                When: ({ at }) => <When at={at} />,
              }}
            />
            <Pages total={all.length} atLeast />
          </>
        )}
      </Loaded>
    </>
  );
}

export function EventType({ of: { type, health } }: { of: HealthEvent }): JSX.Element {
  return <State of={WORDS[type]} tone={toneOf(type === 'started' ? (health ?? '') : type)} />;
}
