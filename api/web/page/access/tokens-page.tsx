import type { JSX } from 'preact';
import { hasExpired, type TokenView } from '../../../../model/fleet/access';
import { useLive } from '../data/live';
import { session } from '../data/session';
import type { Action } from '../forms/action';
import { Actions } from '../forms/actions';
import { Heading } from '../kit/layout';
import { State, When } from '../kit/marks';
import { Loaded, Notice } from '../kit/notices';
import { Table } from '../kit/table';
import { Copyable } from '../kit/taking';
import { capitalised } from '../kit/words';

const CREATE: Action<{ token: string }> = {
  id: 'create',
  label: 'Make a token',
  title: 'Make a token',
  fields: [
    { name: 'name', label: 'Name', required: true, hint: 'The audit trail shows it.', codes: ['Conflict'] },
    {
      name: 'role',
      label: 'Role',
      kind: 'choice',
      flag: '--role',
      choices: {
        viewer: { label: 'Viewer', hint: 'Sees, and changes nothing.' },
        operator: {
          label: 'Operator',
          hint: 'Does the daily work, but gets no root on a host, no key and no token.',
        },
        admin: { label: 'Admin', hint: 'May do everything.' },
        uploader: { label: 'Uploader', hint: 'Only publishes boot files.' },
      },
    },
    {
      name: 'selector',
      label: 'Only for sites with',
      flag: '--selector',
      placeholder: 'region=north',
      hint: 'Leave it empty for the whole fleet.',
    },
    {
      name: 'ttl',
      label: 'Lasts for',
      flag: '--ttl',
      placeholder: '90d',
      hint: 'Leave it empty to keep it until it is revoked.',
    },
  ],
  // The API's own default is admin.
  preset: { role: 'viewer' },
  requests: [{ route: 'POST /tokens', words: ['token', 'create'] }],
  show: ({ token }) => (
    <>
      <Notice tone="warning">Copy it now. It is not shown again.</Notice>
      <Copyable label="Token" text={token} />
    </>
  ),
};

function revoke({ name, sso, createdAt }: TokenView): Action {
  const isOwn = name === session.get().caller?.name;
  const effect = sso ? 'All of their sign-ins end at once.' : 'Whatever uses it is refused from now on.';
  return {
    id: `revoke/${name}/${createdAt}`,
    label: sso ? 'Sign out' : 'Revoke',
    title: sso ? `Sign out ${name}` : `Revoke the token ${name}`,
    about: `${effect}${isOwn ? ' That signs you out too.' : ''}`,
    destroys: true,
    requests: [{ route: 'DELETE /tokens/:name', input: { name }, words: ['token', 'revoke', name] }],
    done: `${name} is ${sso ? 'signed out' : 'revoked'}.`,
  };
}

export function TokensPage(): JSX.Element {
  return (
    <>
      <Heading title="Tokens" about="Programs, the CLI and this page all sign in with these.">
        <Actions of={[CREATE]} primary={CREATE.id} />
      </Heading>
      <Loaded from={useLive<TokenView[]>('/tokens')}>
        {(tokens) => (
          <Table
            rows={tokens}
            keyOf={({ name, createdAt }) => `${name}/${createdAt}`}
            empty="There are none."
            columns={{
              Name: ({ name, sso }) => (
                <>
                  {name}
                  {sso && <small>By single sign-on</small>}
                </>
              ),
              Role: ({ role }) => capitalised(role),
              Sites: ({ selector }) => selector ?? 'All',
              Made: ({ createdAt }) => <When at={createdAt} />,
              Expires: (token) =>
                hasExpired(token, Date.now()) ? (
                  <State of="expired" />
                ) : token.expiresAt ? (
                  <When at={token.expiresAt} />
                ) : (
                  'Never'
                ),
              Actions: (token) => token.name !== 'local' && <Actions of={[revoke(token)]} inRow />,
            }}
          />
        )}
      </Loaded>
    </>
  );
}
