import type { JSX } from 'preact';
import type { CertificateView, NodeView, ProxyView } from '../../../../model/views';
import { pathOf } from '../data/addresses';
import { call, download, save } from '../data/api';
import { ONCE, useLive } from '../data/live';
import { may } from '../data/session';
import { Card } from '../kit/layout';
import { Copyable, Fetch } from '../kit/taking';
import { portsOf, runScriptOf } from './facts';

/** What is left to do before clients can use a proxy. */
export function SetUp({ of: proxy }: { of: ProxyView }): JSX.Element {
  const { fqdn, cnames, node, tls } = proxy;
  const host = useLive<NodeView>(node && pathOf`/nodes/${node}`, ONCE).value;
  const saveRoots = async (): Promise<void> => {
    const all = await call<CertificateView[]>('GET', '/authorities');
    // During a rotation there are two, and clients need both.
    const roots = all.filter(({ role }) => role.startsWith('serving'));
    save('beachhead-serving-ca.crt', roots.map(({ pem }) => pem).join(''));
  };
  const saveScript = async (): Promise<void> => {
    const { script } = await call<{ script: string }>('GET', pathOf`/proxies/${fqdn}/client-setup`);
    save('client-setup.sh', script);
  };
  return (
    <Card title="What comes next">
      <ol class="next-steps">
        {node === undefined && (
          <li>
            <h3>Run it</h3>
            <p>
              It has no node, so you run its container yourself, from Beachhead's proxy image and this
              tarball. Keep the tarball private: it holds the proxy's keys.
            </p>
            <Tarball fqdn={fqdn} />
            <Copyable label="Commands to run it" text={runScriptOf(fqdn)} />
          </li>
        )}
        <li>
          <h3>Point DNS at it</h3>
          <p>
            Make <strong>{[fqdn, ...cnames].join(', ')}</strong> resolve to{' '}
            {tls === 'none' ? 'your TLS terminator, and have that forward to ' : ''}
            {node === undefined ? 'the host that runs it' : `${node}'s address in the site's own network`}. It
            listens on {portsOf(proxy)}.
          </p>
          {host?.address && (
            <small>
              The server sees {node} at {host.address}, which may be the address of the site's router.
            </small>
          )}
        </li>
        {tls === 'generated' && (
          <li>
            <h3>Have clients trust its CA</h3>
            <p>The script below does this. Clients that do not run it need the CA's certificate.</p>
            {/* An imported CA may be the serving CA, and then it is not the one that signs for this proxy. */}
            {!proxy.ourCa && <Fetch by={saveRoots}>Download the CA's certificate</Fetch>}
          </li>
        )}
        <li>
          <h3>Set up its clients</h3>
          <p>
            Run this script as root on each. It points their repositories, their registries and Salt at the
            proxy.
          </p>
          <Fetch by={saveScript}>Download the script</Fetch>
        </li>
      </ol>
    </Card>
  );
}

function Tarball({ fqdn }: { fqdn: string }): JSX.Element {
  if (!may('GET /proxies/:fqdn/config')) return <small>Only an admin can download the tarball.</small>;
  return <Fetch by={() => download(pathOf`/proxies/${fqdn}/config`)}>Download the tarball</Fetch>;
}
