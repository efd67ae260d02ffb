import type { ComponentChildren, JSX } from 'preact';
import { NoAnswer } from '../data/api';
import type { Live } from '../data/live';
import { session } from '../data/session';
import { shared } from '../data/shared';
import { Icon } from './icon';
import type { Tone } from './marks';
import { Prose } from './prose';

export function Notice({ tone, children }: { tone: Tone; children: ComponentChildren }): JSX.Element {
  return (
    <div class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : undefined}>
      <Icon of={tone} />
      <div>{typeof children === 'string' ? <Prose of={children} /> : children}</div>
    </div>
  );
}

export function Warnings({ of = [] }: { of: string[] | undefined }): JSX.Element {
  return (
    <>
      {of.map((each) => (
        <Notice key={each} tone="warning">
          {each}
        </Notice>
      ))}
    </>
  );
}

interface LoadedProps<Value> {
  from: Live<Value>;
  waiting?: string;
  children: (value: Value) => ComponentChildren;
}

/** Shows that a value is loading, why it could not be read, or the value. One that may be out of date loses its colours. */
export function Loaded<Value>({
  from: { value, error },
  waiting = 'Loading…',
  children,
}: LoadedProps<Value>): JSX.Element {
  const { outage } = session.use();
  const inBanner = error instanceof NoAnswer || error?.message === outage?.error.message;
  return (
    <>
      {error && !(inBanner && value !== undefined) && <Notice tone="bad">{error.message}</Notice>}
      {value === undefined ? (
        !error && (
          <p class="empty">
            <Icon of="busy" /> {waiting}
          </p>
        )
      ) : (
        <div class={error ? 'loaded stale' : 'loaded'}>{children(value)}</div>
      )}
    </>
  );
}

const SHOWN_FOR = 6000;
const announcement = shared<{ text: string } | undefined>(undefined);

/** Says for a few seconds that something is done. */
export function announce(text: string): void {
  const own = { text };
  announcement.set(own);
  setTimeout(() => {
    if (announcement.get() === own) announcement.set(undefined);
  }, SHOWN_FOR);
}

export function Announcement(): JSX.Element {
  const shown = announcement.use();
  return (
    <div class="announcement" aria-live="polite">
      {shown && <p>{shown.text}</p>}
    </div>
  );
}
