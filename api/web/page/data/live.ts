import { useEffect, useRef, useState } from 'preact/hooks';
import type { BeachheadError } from '../../../../model/errors';
import { exchange } from './api';
import { shared } from './shared';

/** With neither a value nor an error, it is still loading. With both, the value is the last that was seen. */
export interface Live<Value> {
  value?: Value;
  error?: BeachheadError;
  nextPage?: string;
}

interface Polling<Value> {
  /** Milliseconds from one answer to the next request. */
  every?: number;
  /** Whether the value needs no more polling. */
  isFinal?: (value: Value) => boolean;
}

export const ONCE = { isFinal: (): boolean => true };

const RETRY_AFTER = 3000;
/** A search changes the path at each key, and the server would judge the whole fleet for each. */
const TYPING_PAUSE = 150;
const staleness = shared(0);

/** Has all that is being polled read again now, as after a change. */
export function refresh(): void {
  staleness.set(Date.now());
}

document.addEventListener('visibilitychange', refresh);

/** Polls a path of the API while the tab is visible. Without a path it does nothing. */
export function useLive<Value>(
  path: string | undefined,
  { every = 10_000, isFinal = () => false }: Polling<Value> = {},
): Live<Value> {
  const [live, setLive] = useState<Live<Value>>({});
  const hasAsked = useRef(false);
  useEffect(() => {
    if (path === undefined) return undefined;
    let asking = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    let answered = false;

    const stop = (): void => {
      asking.abort();
      clearTimeout(timer);
    };
    const ask = async (): Promise<void> => {
      stop();
      if (document.hidden && answered) return;
      const { signal } = (asking = new AbortController());
      const found: Live<Value> = await exchange<Value>('GET', path, { signal }).catch((error: unknown) => ({
        error: error as BeachheadError,
      }));
      if (signal.aborted) return;
      // Only an outage keeps the last value. What has been removed or is now forbidden must leave the screen.
      const keeps = found.error?.transient && answered;
      setLive((before) => (keeps ? { ...before, error: found.error } : found));
      answered = true;
      if (found.value !== undefined && isFinal(found.value)) stopListening();
      else timer = setTimeout(() => void ask(), found.error?.transient ? RETRY_AFTER : every);
    };
    const stopListening = staleness.listen(() => void ask());
    timer = setTimeout(() => void ask(), hasAsked.current ? TYPING_PAUSE : 0);
    hasAsked.current = true;
    return () => {
      stop();
      stopListening();
    };
  }, [path]);
  return path === undefined ? {} : live;
}
