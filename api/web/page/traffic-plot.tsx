import type { JSX } from 'preact';
import type { Day } from '../../../model/proxies/status';
import { formatBytes } from '../../../model/values/text';

const DAYS = 30;
const DAY = 86_400_000;

export function percent(share: number): string {
  return `${Math.round(100 * share)}%`;
}

/** Two plots over the same thirty days, since the two figures have no scale in common. */
export function TrafficPlot({ days }: { days: Day[] }): JSX.Element {
  const last = Math.max(...days.map(({ day }) => Date.parse(day)));
  const dates = Array.from({ length: DAYS }, (_, index) =>
    new Date(last - (DAYS - 1 - index) * DAY).toISOString().slice(0, 10),
  );
  const found = dates.map((date) => days.find(({ day }) => day === date));
  const rates = found.map((each) =>
    each && each.hits + each.misses > 0 ? each.hits / (each.hits + each.misses) : undefined,
  );
  const saved = found.map((each) => each && Math.max(0, each.servedBytes - each.fetchedBytes));
  return (
    <div class="plots">
      <Bars title="Hit rate" dates={dates} values={rates} top={1} format={percent} />
      <Bars
        title="Bytes saved"
        dates={dates}
        values={saved}
        top={Math.max(1024, ...saved.map((each) => each ?? 0))}
        format={formatBytes}
      />
    </div>
  );
}

interface Series {
  title: string;
  dates: string[];
  values: (number | undefined)[];
  top: number;
  format: (value: number) => string;
}

function Bars({ title, dates, values, top, format }: Series): JSX.Element {
  const bars = values.flatMap((value, index) =>
    value === undefined
      ? []
      : { index, height: (100 * value) / top, words: `${dates[index] ?? ''}: ${format(value)}` },
  );
  return (
    <figure>
      <figcaption>{title}, by day</figcaption>
      <small>{format(top)}</small>
      <svg
        viewBox={`0 0 ${DAYS} 100`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${title}. ${bars.map(({ words }) => words).join('; ')}`}
      >
        {bars.map(({ index, height, words }) => (
          <rect key={index} x={index + 0.1} width={0.8} y={100 - height} height={height}>
            <title>{words}</title>
          </rect>
        ))}
      </svg>
      <small class="ends">
        <span>{dates[0]}</span>
        <span>{dates.at(-1)}</span>
      </small>
    </figure>
  );
}
