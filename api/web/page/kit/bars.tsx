import type { JSX } from 'preact';

interface BarsProps {
  title: string;
  /** One for each day, in order. A day with no value has no bar. */
  days: { day: string; value: number | undefined }[];
  /** The least that the top of the scale may be. */
  scale: number;
  format: (value: number) => string;
}

export function Bars({ title, days, scale, format }: BarsProps): JSX.Element {
  const top = Math.max(scale, ...days.map(({ value = 0 }) => value));
  const bars = days.flatMap(({ day, value }, index) =>
    value === undefined
      ? []
      : { index, height: (100 * Math.max(0, value)) / top, words: `${day}: ${format(value)}` },
  );
  return (
    <figure class="bars">
      <figcaption>
        <span>{title}, by day</span>
        <span>up to {format(top)}</span>
      </figcaption>
      <svg
        viewBox={`0 0 ${days.length} 100`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${title}. ${bars.map(({ words }) => words).join('; ')}`}
      >
        {bars.map(({ index, height, words }) => (
          <rect key={index} x={index + 0.14} width={0.72} y={100 - height} height={height}>
            <title>{words}</title>
          </rect>
        ))}
      </svg>
      <small>
        <span>{days[0]?.day}</span>
        <span>{days.at(-1)?.day}</span>
      </small>
    </figure>
  );
}
