import type { JSX } from 'preact';
import { useContext } from 'preact/hooks';
import type { ReportView } from '../../../model/proxies/status';
import { countOf, formatBytes } from '../../../model/values/text';
import type { ListedProxy, ProxyView } from '../../../model/views';
import { IsAdmin, useLive } from './api';
import { Events, Health } from './health';
import { Download, Facts, History, labelsOf, Link, Problem, Table, Title, When } from './parts';
import { percent, TrafficPlot } from './traffic-plot';

const CLIENTS_SHOWN = 200;

export function ProxyPage({ name: fqdn }: { name: string }): JSX.Element {
  const path = `/proxies/${encodeURIComponent(fqdn)}`;
  const { value: proxy, error } = useLive<ListedProxy>(path);
  const { value: report } = useLive<ReportView>(`${path}/report`);
  const { status, clients = [], days = [] } = report ?? {};

  return (
    <>
      <Title state={proxy?.health}>{fqdn}</Title>
      <Problem>{error}</Problem>
      {proxy && (
        <>
          <Health of={proxy} />
          <Facts
            of={{
              State: proxy.state,
              Parent: proxy.server,
              Node: proxy.node ? <Link kind="node" name={proxy.node} /> : 'None; you run it',
              'Last contact': <When at={status?.lastContact} />,
              TLS: proxy.tls,
              Labels: labelsOf(proxy.labels),
              Cache:
                status && `${formatBytes(status.cacheBytes)} of ${formatBytes(proxy.maxCacheMb * 2 ** 20)}`,
              'Hit rate': status?.hitRate === undefined ? undefined : percent(status.hitRate),
              Saved: status && formatBytes(status.savedBytes),
              'Boot files': bootState(proxy, report),
            }}
          />
          {proxy.state !== 'onboarding' && <TarballLink fqdn={proxy.fqdn} />}
          <h2>Traffic</h2>
          {days.length > 0 ? <TrafficPlot days={days} /> : <p class="quiet">It has not reported yet.</p>}
          <h2>Clients</h2>
          <Table
            head={['Address', 'Last seen', 'Salt minion']}
            empty="None has been seen."
            rows={clients
              .slice(0, CLIENTS_SHOWN)
              .map(({ address, lastContact, salt }) => [
                address,
                address,
                <When at={lastContact} />,
                salt ? 'yes' : 'no',
              ])}
          />
          {clients.length > CLIENTS_SHOWN && (
            <p class="quiet">
              These are the most recent of {clients.length}. "beachhead proxy clients" lists all.
            </p>
          )}
          <Events name={proxy.fqdn} />
          <h2>History</h2>
          <History filter={{ proxy: proxy.fqdn }} />
        </>
      )}
    </>
  );
}

export function TarballLink({ fqdn }: { fqdn: string }): JSX.Element | null {
  return useContext(IsAdmin) ? (
    <Download path={`/proxies/${encodeURIComponent(fqdn)}/config`}>Download the tarball</Download>
  ) : null;
}

function bootState(
  { tftp, tftpFrom }: ProxyView,
  { status, newestSnapshot }: Partial<ReportView> = {},
): string {
  if (!tftp) return 'TFTP is off';
  if (tftpFrom === 'parent') return 'From its parent, on demand';
  if (newestSnapshot === undefined) return 'No sync has run';
  if (!status?.bootFiles) return 'Waiting for its first sync';
  return `${status.bootFiles.snapshot === newestSnapshot ? 'In sync' : 'Behind the newest sync'}, with ${countOf(status.bootFiles.files, 'file')}`;
}
