import type { JSX } from 'preact';

const RING = 'M10 2.5a7.5 7.5 0 1 0 .01 0z';

/** Strokes on a grid of 20 by 20. */
const PATHS = {
  overview: 'M3 3h6v8H3zM12 3h5v4h-5zM12 10h5v7h-5zM3 14h6v3H3z',
  systems: 'M3 3.5h14v5.5H3zM3 11.5h14V17H3zM6 6.25h.01M6 14.25h.01',
  events: 'M2 10h3.5L8 4l4 12 2.5-6H18',
  operations: 'M3 5l1.5 1.5L7 4M3 11l1.5 1.5L7 10M10 5.5h7M10 11.5h7M10 16.5h7M4.5 16.5h.01',
  upgrades: `${RING}M10 13.5v-7M7 9.5l3-3 3 3`,
  certificates: 'M10 2.5l6.5 2.5v5c0 3.5-3 6.5-6.5 7.5C6.5 16.5 3.5 13.5 3.5 10V5zM7.5 10l2 2 3-4',
  invitations: 'M2.5 4.5h15v11h-15zM2.5 5.5L10 11l7.5-5.5',
  tokens: 'M6.5 10a3.5 3.5 0 1 0 .01 0zM9 11l8-8M14 6l2.5 2.5',
  audit: 'M4.5 2.5h8l3 3v12h-11zM7.5 9h5M7.5 13h5',
  menu: 'M3 5h14M3 10h14M3 15h14',
  add: 'M10 4v12M4 10h12',
  close: 'M5 5l10 10M15 5L5 15',
  good: `${RING}M6.75 10.25L9 12.5l4.25-4.75`,
  bad: `${RING}M7.5 7.5l5 5M12.5 7.5l-5 5`,
  warning: 'M10 3l8 14H2zM10 8.5v3.5M10 14.5h.01',
  info: `${RING}M10 9.5v4M10 6.5h.01`,
  waiting: `${RING}M10 6v4l2.5 2`,
  skipped: `${RING}M7 10h6`,
  busy: 'M10 2.5a7.5 7.5 0 1 1-7.5 7.5',
};

export type IconName = keyof typeof PATHS;

export function Icon({ of }: { of: IconName }): JSX.Element {
  return (
    <svg class={`icon icon-${of}`} viewBox="0 0 20 20" aria-hidden="true">
      <path d={PATHS[of]} />
    </svg>
  );
}
