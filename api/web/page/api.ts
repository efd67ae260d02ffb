import { createContext } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { messageOf } from '../../../model/errors';

export const API = 'api/v1';
export const SIGNED_OUT = 'signed-out';

/** Whether the token may change things. The server checks that; this only spares buttons that would be refused. */
export const IsAdmin = createContext(false);

export async function call<Result>(method: string, path: string, body?: object): Promise<Result> {
  const headers = { 'beachhead-page': '1', ...(body && { 'content-type': 'application/json' }) };
  const response = await fetch(API + path, { method, headers, body: body && JSON.stringify(body) }).catch(
    () => {
      throw new Error('The server does not answer.');
    },
  );
  const answer = (await response.json()) as Result & { error: { message: string } };
  if (response.status === 401) dispatchEvent(new Event(SIGNED_OUT));
  if (!response.ok) throw new Error(answer.error.message);
  return answer;
}

export interface Live<Value> {
  value?: Value;
  error?: string;
}

/** Reads a path again and again, while the tab is in view. What it last read stays through an outage. */
export function useLive<Value>(
  path: string,
  every = 10_000,
  isFinal: (value: Value) => boolean = () => false,
): Live<Value> {
  const [live, setLive] = useState<Live<Value>>({});
  useEffect(() => {
    const ended = new AbortController();
    let timer: number | undefined;
    const look = async (first: boolean): Promise<void> => {
      const found: Live<Value> =
        document.hidden && !first
          ? {}
          : await call<Value>('GET', path).then(
              (value) => ({ value }),
              (error: unknown) => ({ error: messageOf(error) }),
            );
      if (ended.signal.aborted) return;
      setLive((before) => ({ value: found.value ?? before.value, error: found.error }));
      if (found.value === undefined || !isFinal(found.value))
        timer = setTimeout(() => void look(false), every);
    };
    void look(true);
    return () => {
      ended.abort();
      clearTimeout(timer);
    };
  }, [path]);
  return live;
}

export interface Action {
  busy: boolean;
  error?: string;
  run: (work: () => Promise<unknown>) => void;
}

export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, 'run'>>({ busy: false });
  const run = (work: () => Promise<unknown>): void => {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => {
        setState({ busy: false });
      },
      (error: unknown) => {
        setState({ busy: false, error: messageOf(error) });
      },
    );
  };
  return { ...state, run };
}

export function addressOf(kind: string, name: string): string {
  return `#/${kind}/${encodeURIComponent(name)}`;
}
