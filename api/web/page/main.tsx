import './no-eval';
import { render, type JSX } from 'preact';
import { useEffect } from 'preact/hooks';
import { TEMPORAL_UI_PATH } from '../../../model/fleet/temporal-calls';
import { SignIn } from './access/sign-in';
import { session, signOut, watchSession } from './data/session';
import { Brand, Outage, Shell } from './shell';

/** The Temporal UI page to return to after sign-in. Other paths are ignored, so this is not an open redirect. */
const NEXT = new URLSearchParams(location.search)
  .getAll('next')
  .find((path) => path.startsWith(TEMPORAL_UI_PATH));

function App(): JSX.Element | null {
  const { caller, outage } = session.use();
  useEffect(() => {
    if (caller && NEXT) location.replace(NEXT);
  }, [caller]);
  if (caller) return NEXT ? null : <Shell caller={caller} />;
  return (
    <main class="entrance stack">
      <Brand />
      <Outage />
      {/* A server that is on hold after a restore answers only to its own token. */}
      {caller === undefined && outage && <button onClick={signOut}>Sign in with another token</button>}
      {caller === null && <SignIn next={NEXT ?? `/${location.hash}`} />}
    </main>
  );
}

render(<App />, document.getElementById('page') as HTMLElement);
void watchSession();
