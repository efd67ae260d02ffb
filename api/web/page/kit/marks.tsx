/** Small things within a line. Text from users and sites is passed as children, so it is never parsed as HTML. */
import type { JSX } from 'preact';
import { MINUTE } from '../../../../model/values/quantities';
import { formatTime } from '../../../../model/values/text';
import { addressOf } from '../data/addresses';
import { shared } from '../data/shared';
import { formatRelative, pairsOf, spaced } from './words';

export type Tone = 'good' | 'warning' | 'bad' | 'info';

const TONES: Record<Tone, string[]> = {
  good: [
    'ok',
    'member',
    'done',
    'valid',
    'ready',
    'renewed',
    'purged',
    'upgraded',
    'succeeded',
    'current',
    'ended',
  ],
  warning: ['degraded', 'expiring', 'due', 'undelivered', 'incomplete', 'outdated', 'skipped', 'busy'],
  bad: [
    'down',
    'failed',
    'offline',
    'lost',
    'rejected',
    'expired',
    'refused',
    'lapsed',
    'revoked',
    'missing',
    'halted',
  ],
  info: ['running', 'joining', 'waiting', 'stored', 'repaired'],
};

/** A state that is not listed has no colour, so nothing turns green by default. */
export function toneOf(state: string): Tone | undefined {
  return (Object.keys(TONES) as Tone[]).find((tone) => TONES[tone].includes(state));
}

export function State({ of, tone = toneOf(of) }: { of: string; tone?: Tone }): JSX.Element {
  return <span class={`state ${tone ?? ''}`}>{spaced(of)}</span>;
}

/** A page that has stopped polling would otherwise say "just now" for ever. */
const minute = shared(0);
setInterval(() => {
  minute.set(Date.now());
}, MINUTE);

export function When({ at }: { at: string | undefined }): JSX.Element | null {
  minute.use();
  if (at === undefined) return null;
  return (
    <time dateTime={at} title={formatTime(at)}>
      {formatRelative(at, Date.now())}
    </time>
  );
}

export function SystemLink({ kind, name }: { kind: string; name: string }): JSX.Element {
  return kind === 'server' ? <>The server</> : <a href={addressOf(kind, name)}>{name}</a>;
}

/** Each label leads to the systems that have it. */
export function Labels({ of }: { of: Record<string, string> | undefined }): JSX.Element | null {
  const pairs = pairsOf(of);
  if (pairs.length === 0) return null;
  return (
    <span class="labels">
      {pairs.map((search) => (
        <a key={search} href={addressOf('systems', '', { search })}>
          {search}
        </a>
      ))}
    </span>
  );
}
