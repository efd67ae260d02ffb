import type { JSX } from 'preact';
import type { SystemsPage } from '../../../../model/fleet/systems';
import type { Client, ReportView } from '../../../../model/proxies/status';
import { formatBytes, formatTime } from '../../../../model/values/text';
import type { ListedProxy } from '../../../../model/views';
import { renew } from '../certificates/actions';
import { addressOf, pathOf, withQuery } from '../data/addresses';
import { ONCE, useLive, type Live } from '../data/live';
import { place } from '../data/navigation';
import { may } from '../data/session';
import { Actions, FormPage } from '../forms/actions';
import { Health } from '../health/problems';
import { Bars } from '../kit/bars';
import { Card, Facts } from '../kit/layout';
import { Labels, SystemLink, When } from '../kit/marks';
import { Loaded } from '../kit/notices';
import { Pages, ROWS, Table, useOffset } from '../kit/table';
import { capitalised, formatCount, formatShare } from '../kit/words';
import { Log } from '../nodes/log';
import { remove } from '../systems/actions';
import { SystemFrame } from '../systems/system-frame';
import { ADD_PROXY, change, purge, warm } from './actions';
import { bootStateOf, portsOf, seriesOf } from './facts';
import { SetUp } from './set-up';

const TLS = { generated: 'A generated certificate', own: 'Your own certificate', none: 'None' };

export function AddProxyPage(): JSX.Element {
  const { node } = place.use().query;
  return (
    <FormPage
      action={{ ...ADD_PROXY, preset: { node } }}
      under={['Proxies', addressOf('systems', '', { kind: 'proxy' })]}
      about="A proxy caches packages, images and boot files at a site. Only its FQDN is required."
    />
  );
}

export function ChangeProxyPage({ name }: { name: string }): JSX.Element {
  return (
    <Loaded from={useLive<ListedProxy>(pathOf`/proxies/${name}`, ONCE)}>
      {(proxy) => (
        <FormPage
          action={change(proxy)}
          under={[proxy.fqdn, addressOf('proxy', proxy.fqdn)]}
          about="Only what you change is sent. Saving also moves it to the server's image, and may restart its container."
        />
      )}
    </Loaded>
  );
}

export function ProxyPage({ name }: { name: string }): JSX.Element {
  const live = useLive<ListedProxy>(pathOf`/proxies/${name}`, { every: 5000 });
  const report = useLive<ReportView>(live.value && pathOf`/proxies/${name}/report`);
  return (
    <SystemFrame
      kind="proxy"
      name={name}
      live={live}
      buttons={({ fqdn, state }) => (
        <>
          {state !== 'onboarding' && may('PATCH /proxies/:fqdn') && (
            <a class="button" href={addressOf('change-proxy', fqdn)}>
              Change
            </a>
          )}
          <Actions
            of={[
              ...(state === 'onboarding' ? [] : [renew([{ name: fqdn }]), warm([fqdn]), purge([fqdn])]),
              remove([{ kind: 'proxy', name: fqdn }]),
            ]}
          />
        </>
      )}
      overview={(proxy) => <Overview proxy={proxy} report={report.value} />}
      tabs={(proxy) => ({
        'Set-up': proxy.state !== 'onboarding' && <SetUp of={proxy} />,
        Clients: <Clients report={report} />,
        Logs: proxy.node !== undefined && may('GET /nodes/:name/logs') && (
          <Log node={proxy.node} proxy={proxy.fqdn} />
        ),
      })}
    />
  );
}

function Overview({ proxy, report }: { proxy: ListedProxy; report?: ReportView }): JSX.Element {
  const { fqdn, node } = proxy;
  const { status, days = [] } = report ?? {};
  const listed = useLive<SystemsPage>(withQuery('/systems', { kind: 'proxy', search: `https://${fqdn}` }), {
    every: 60_000,
  });
  const expires = listed.value?.systems.find(({ name }) => name === fqdn)?.certificateExpires;
  return (
    <>
      <Health of={proxy} />
      <div class="columns">
        <Card title="Settings">
          <Facts
            of={{
              State: capitalised(proxy.state),
              Node: node ? <SystemLink kind="node" name={node} /> : 'None; you run it',
              Parent: `${proxy.server}${proxy.uyuni ? ' (under Uyuni)' : ''}`,
              Names: [fqdn, ...proxy.cnames].join(', '),
              Ports: portsOf(proxy),
              TLS: TLS[proxy.tls],
              'Certificate expires': expires && (
                <>
                  <When at={expires} />
                  <small>{formatTime(expires)}</small>
                </>
              ),
              'HTTP proxy': proxy.httpProxy ?? 'None',
              Labels: <Labels of={proxy.labels} />,
              Registries: proxy.registries.join(', '),
              'Also forwards': proxy.allowPaths.join(', '),
              'Serves offline for': proxy.offline,
              Bandwidth: proxy.bandwidth,
              Window: proxy.window,
              'Boot files': bootStateOf(proxy, report),
              Image: proxy.image,
            }}
          />
        </Card>
        <Card title="Traffic">
          {status ? (
            <Facts
              of={{
                'Last contact': <When at={status.lastContact} />,
                Cache: `${formatBytes(status.cacheBytes)} of ${formatBytes(proxy.maxCacheMb * 2 ** 20)}`,
                'Hit rate': status.hitRate !== undefined && formatShare(status.hitRate),
                Saved: formatBytes(status.savedBytes),
                Clients: formatCount(status.clients),
              }}
            />
          ) : (
            report && <p class="empty">It has not reported yet.</p>
          )}
          {days.length > 0 && (
            <>
              <Bars
                title="Hit rate"
                scale={1}
                format={formatShare}
                days={seriesOf(days, ({ hits, misses }) =>
                  hits + misses > 0 ? hits / (hits + misses) : undefined,
                )}
              />
              <Bars
                title="Bytes saved"
                scale={1024}
                format={formatBytes}
                days={seriesOf(days, (day) => Math.max(0, day.servedBytes - day.fetchedBytes))}
              />
            </>
          )}
        </Card>
      </div>
    </>
  );
}

function Clients({ report }: { report: Live<ReportView> }): JSX.Element {
  const offset = useOffset();
  return (
    <Loaded from={report}>
      {({ clients }) => (
        <>
          <Table<Client>
            rows={clients.slice(offset, offset + ROWS)}
            empty="None has been seen."
            columns={{
              Address: ({ address }) => address,
              'Last seen': ({ lastContact }) => <When at={lastContact} />,
              'Salt minion': ({ salt }) => (salt ? 'Yes' : 'No'),
            }}
          />
          <Pages total={clients.length} />
        </>
      )}
    </Loaded>
  );
}
