import type { JSX } from 'preact';
import { dayOf, firstKeptDay, type SavingsView } from '../../../../model/fleet/savings';
import { DAY } from '../../../../model/values/quantities';
import { formatBytes } from '../../../../model/values/text';
import { withQuery, type Query } from '../data/addresses';
import { useLive } from '../data/live';
import { place } from '../data/navigation';
import { Bars } from '../kit/bars';
import { ChoiceFilter, DayFilter, Filters, TextFilter } from '../kit/filters';
import { Card } from '../kit/layout';
import { Loaded } from '../kit/notices';
import { formatShare } from '../kit/words';

const RANGES = {
  '': 'The last 30 days',
  'last-month': 'Last month',
  '90-days': 'The last 90 days',
  all: 'The last 13 months',
  chosen: 'Other days',
};

function daysOf({ range, from, to }: Query, now: number): Query {
  switch (range) {
    case 'last-month':
      return { month: 'last' };
    case '90-days':
      return { from: dayOf(now - 89 * DAY) };
    case 'all':
      return { from: firstKeptDay(now) };
    case 'chosen':
      return { from, to };
    default:
      return {};
  }
}

export function Savings(): JSX.Element {
  const { query } = place.use();
  const path = withQuery('/savings', { selector: query.selector, ...daysOf(query, Date.now()) });
  const savings = useLive<SavingsView>(path, { every: 60_000 });
  return (
    <Card title="Bytes saved">
      <Filters>
        <TextFilter name="selector" label="Selector" placeholder="region=north" />
        <ChoiceFilter name="range" label="Range" choices={RANGES} />
        {query.range === 'chosen' && (
          <>
            <DayFilter name="from" label="From" fallback={savings.value?.from} />
            <DayFilter name="to" label="To" fallback={savings.value?.to} />
          </>
        )}
      </Filters>
      <Loaded from={savings}>
        {({ savedBytes, servedBytes, days }) => (
          <>
            <p>
              <strong class="figure">{formatBytes(savedBytes)}</strong>
              <small>
                {servedBytes > 0
                  ? `${formatShare(savedBytes / servedBytes)} of the ${formatBytes(servedBytes)} that clients got stayed off the links.`
                  : 'No client fetched anything in that time.'}
              </small>
            </p>
            {servedBytes > 0 && (
              <Bars
                title="Saved"
                scale={1024}
                format={formatBytes}
                days={days.map(({ day, savedBytes: value }) => ({ day, value }))}
              />
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}
