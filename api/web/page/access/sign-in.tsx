import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { messageOf } from '../../../../model/errors';
import { withQuery } from '../data/addresses';
import { ONCE, useLive } from '../data/live';
import { session, signIn } from '../data/session';
import { Control } from '../forms/control';
import type { Field } from '../forms/fields';
import { Heading } from '../kit/layout';
import { Notice } from '../kit/notices';

const TOKEN: Field = {
  name: 'token',
  label: 'API token',
  kind: 'password',
  hint: 'An admin can make one for you. On the server, "beachhead token create NAME" makes the first.',
};

/** `next` is where single sign-on returns to. */
export function SignIn({ next }: { next: string }): JSX.Element {
  const { lapsed, signingOut, outage } = session.use();
  const hasSso = useLive<{ oidc: boolean }>('/sign-in', ONCE).value?.oidc && !signingOut;
  const [token, setToken] = useState('');
  const [faults, setFaults] = useState<string[]>([]);
  const submit = (event: Event): void => {
    event.preventDefault();
    signIn(token).catch((error: unknown) => {
      setFaults([messageOf(error)]);
    });
  };
  return (
    <div class="card">
      <Heading title="Sign in" />
      {lapsed && <Notice tone="info">Your session has ended. Sign in again to go on where you were.</Notice>}
      {signingOut && outage && (
        <Notice tone="info">
          You are signed out here. Keep this page open, and it ends your session on the server once that is
          back.
        </Notice>
      )}
      {hasSso && (
        <>
          <a class="button primary" href={withQuery('api/v1/oidc/start', { next })}>
            Sign in with single sign-on
          </a>
          <p class="or">or</p>
        </>
      )}
      <form class="form" onSubmit={submit}>
        <Control
          field={TOKEN}
          value={token}
          faults={faults}
          onChange={(value) => {
            setToken(value as string);
          }}
        />
        <button class={hasSso ? '' : 'primary'}>Sign in</button>
      </form>
    </div>
  );
}
