import { createContext } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { TokenView } from '../../../model/fleet/access';
import { messageOf } from '../../../model/errors';
import { PAGE_HEADER, PAGE_KEY_ITEM } from '../../../model/fleet/page-key';

const API = 'api/v1';
export const SIGNED_OUT = 'signed-out';

/** Whether the token may change things. The server enforces that; the page only hides buttons that would be refused. */
export const IsAdmin = createContext(false);

async function send(method: string, path: string, body?: object): Promise<Response> {
  const headers = {
    [PAGE_HEADER]: localStorage.getItem(PAGE_KEY_ITEM) ?? 'none',
    ...(body && { 'content-type': 'application/json' }),
  };
  const response = await fetch(API + path, { method, headers, body: body && JSON.stringify(body) }).catch(
    () => {
      throw new Error('The server does not answer.');
    },
  );
  if (response.status === 401) dispatchEvent(new Event(SIGNED_OUT));
  if (!response.ok) throw new Error(((await response.json()) as { error: Error }).error.message);
  return response;
}

export async function call<Result>(method: string, path: string, body?: object): Promise<Result> {
  return (await (await send(method, path, body)).json()) as Result;
}

export async function signIn(token: string | undefined): Promise<TokenView> {
  const { pageKey, ...view } = await call<TokenView & { pageKey: string }>('POST', '/session', { token });
  localStorage.setItem(PAGE_KEY_ITEM, pageKey);
  return view;
}

/** A plain link could not send the page's key. */
export async function download(path: string): Promise<void> {
  const response = await send('GET', path);
  const link = document.createElement('a');
  link.download = /filename="(.+)"/.exec(response.headers.get('content-disposition') ?? '')?.[1] ?? '';
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  URL.revokeObjectURL(link.href);
}

export interface Live<Value> {
  value?: Value;
  error?: string;
}

/** Polls an API path while the tab is visible. During an outage it keeps the last value. */
export function useLive<Value>(
  path: string,
  every = 10_000,
  isFinal: (value: Value) => boolean = () => false,
): Live<Value> {
  const [live, setLive] = useState<Live<Value>>({});
  useEffect(() => {
    const ended = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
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
