/** Who is signed in, and whether the server answers. Both are asked every few seconds, whatever page is open. */
import type { BeachheadError } from '../../../../model/errors';
import type { Caller } from '../../../../model/fleet/access';
import { PAGE_KEY_ITEM } from '../../../../model/fleet/page-key';
import { mayUse, type Route } from '../../../../model/fleet/permissions';
import { call, unauthorized } from './api';
import { refresh } from './live';
import { shared, type Shared } from './shared';

export interface Session {
  /** Null if nobody is signed in, and absent until the server has said. */
  caller?: Caller | null;
  /** Whether the session ended without the user's asking. */
  lapsed?: boolean;
  /** Whether the server has yet to hear of a sign-out. */
  signingOut?: boolean;
  outage?: { error: BeachheadError; since: string };
}

/** Only the server can end a session. While it is away, this item keeps the page signed out, even across a reload. */
const SIGNING_OUT_ITEM = 'beachhead-signing-out';
const EVERY = 4000;
const PATIENCE = 15_000;

export const session = shared<Session>({});

/** Who has last been signed in at this tab. It stays when a session lapses, and not when the user signs out. */
export const user = shared<string | undefined>(undefined);

session.listen(() => {
  const name = session.get().caller?.name;
  if (name !== undefined && name !== user.get()) user.set(name);
});

/** A value that the next person at this tab must not find. */
export function personal<Value>(initial: () => Value): Shared<Value> {
  const value = shared(initial());
  user.listen(() => {
    value.set(initial());
  });
  return value;
}

/** An answer that was asked for before a sign-in or a sign-out is about another session. */
let changes = 0;

let ending: Promise<unknown> | undefined;

function isSigningOut(): boolean {
  return localStorage.getItem(SIGNING_OUT_ITEM) !== null;
}

/** Callers share one request, since the answer to a second could clear the cookie of a sign-in that came meanwhile. */
async function endSession(): Promise<null> {
  ending ??= call('DELETE', '/session', { signal: AbortSignal.timeout(PATIENCE) });
  await ending.finally(() => (ending = undefined));
  localStorage.removeItem(SIGNING_OUT_ITEM);
  return null;
}

async function check(): Promise<void> {
  const asked = changes;
  try {
    const caller = isSigningOut()
      ? await endSession()
      : await call<Caller | null>('GET', '/session', { signal: AbortSignal.timeout(PATIENCE) });
    if (asked !== changes) return;
    const before = session.get();
    if (before.outage) refresh();
    const after = { caller, lapsed: !caller && (before.lapsed === true || Boolean(before.caller)) };
    if (JSON.stringify(after) !== JSON.stringify(before)) session.set(after);
  } catch (error) {
    const { caller, lapsed, outage } = session.get();
    const signingOut = isSigningOut();
    const since = outage?.since ?? new Date().toISOString();
    session.set({
      caller: signingOut ? null : caller,
      lapsed,
      signingOut,
      outage: { error: error as BeachheadError, since },
    });
  }
}

export async function watchSession(): Promise<never> {
  unauthorized.listen(() => void check());
  for (;;) {
    await check();
    await new Promise((resolve) => setTimeout(resolve, EVERY));
  }
}

export async function signIn(token: string): Promise<void> {
  if (isSigningOut()) await endSession();
  const { pageKey, ...caller } = await call<Caller & { pageKey: string }>('POST', '/session', {
    body: { token },
  });
  localStorage.setItem(PAGE_KEY_ITEM, pageKey);
  changes += 1;
  session.set({ caller });
}

export function signOut(): void {
  localStorage.setItem(SIGNING_OUT_ITEM, 'true');
  localStorage.removeItem(PAGE_KEY_ITEM);
  changes += 1;
  session.set({ caller: null, signingOut: true, outage: session.get().outage });
  user.set(undefined);
  void check();
}

/** The server enforces permissions. The page asks the same table, so that it offers nothing that would be refused. */
export function may(route: Route): boolean {
  const { caller } = session.get();
  return Boolean(caller && mayUse(caller, route));
}
