import { render, type JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { TokenView } from '../../../model/fleet/access';
import { attempt } from '../../../model/errors';
import { TEMPORAL_UI_PATH } from '../../../model/fleet/temporal-calls';
import { AddProxy } from './add-proxy';
import { call, IsAdmin, SIGNED_OUT, signIn, useAction } from './api';
import { ClusterPage } from './cluster';
import { AddNode, NodePage } from './node';
import { OperationPage } from './operation';
import { Field, Form, History, Title, typed } from './parts';
import { ProxyPage } from './proxy';
import { Systems } from './systems';

const PAGES = new Map<string, (props: { name: string }) => JSX.Element>([
  ['add-proxy', AddProxy],
  ['add-node', AddNode],
  ['proxy', ProxyPage],
  ['node', NodePage],
  ['cluster', ClusterPage],
  ['operation', OperationPage],
  [
    'operations',
    () => (
      <>
        <Title>Operations</Title>
        <History filter={{}} />
      </>
    ),
  ],
]);

/** The Temporal UI page to return to after sign-in. Other paths are ignored, so this is not an open redirect. */
const NEXT = new URLSearchParams(location.search)
  .getAll('next')
  .find((path) => path.startsWith(TEMPORAL_UI_PATH));

function App(): JSX.Element | null {
  const [token, setToken] = useState<TokenView | null>();
  const [place, setPlace] = useState(location.hash);
  useEffect(() => {
    addEventListener('hashchange', () => {
      setPlace(location.hash);
    });
    addEventListener(SIGNED_OUT, () => {
      setToken(null);
    });
    void call<TokenView | null>('GET', '/session')
      .catch(() => null)
      .then(setToken);
  }, []);
  useEffect(() => {
    if (token && NEXT) location.replace(NEXT);
  }, [token]);
  if (token === null) return <SignIn onSignedIn={setToken} />;
  if (token === undefined || NEXT) return null;

  const [, kind = '', name = ''] = place.replace(/\?.*/, '').split('/');
  const Page = PAGES.get(kind) ?? Systems;
  const signOut = (): void =>
    void call('DELETE', '/session').then(() => {
      setToken(null);
    });
  return (
    <IsAdmin.Provider value={token.role === 'admin'}>
      <header>
        <strong>Beachhead</strong>
        <nav>
          <a href="#/" aria-current={Page === Systems && 'page'}>
            Systems
          </a>
          <a href="#/operations" aria-current={kind === 'operations' && 'page'}>
            Operations
          </a>
        </nav>
        <span class="who">
          {token.name}
          {token.role === 'admin' ? '' : ' (read-only)'}
        </span>
        <button onClick={signOut}>Sign out</button>
      </header>
      <main>
        <Page key={place} name={attempt(() => decodeURIComponent(name)) ?? name} />
      </main>
    </IsAdmin.Provider>
  );
}

function SignIn({ onSignedIn }: { onSignedIn: (token: TokenView) => void }): JSX.Element {
  const submit = (form: FormData): Promise<void> => signIn(typed(form, 'token')).then(onSignedIn);
  return (
    <main class="narrow">
      <Title>Sign in</Title>
      <Form action={useAction()} verb="Sign in" onSubmit={submit}>
        <Field
          label="API token"
          name="token"
          type="password"
          required
          hint='On the server, "beachhead token create NAME" makes one.'
        />
      </Form>
    </main>
  );
}

render(<App />, document.getElementById('page') as HTMLElement);
