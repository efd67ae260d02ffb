/** From the API call to a proxy's first TLS byte on a sleeping node, beside a shell script that starts the same image on the same host. */
import type { Client } from '@temporalio/client';
import { join } from 'node:path';
import { ensureImages } from '../../../adapters/engine/image-build';
import { PROXY_HEALTH_PATH } from '../../../model/proxies/files';
import { WORKER_CONTAINER } from '../../../model/sites/engine';
import { MINUTE, SECOND } from '../../../model/values/quantities';
import type { Accepted } from '../../../model/views';
import { temporalClient, type Api } from '../api';
import { up } from '../lab';
import { Host, hub } from '../lab/host';
import { SERVER_DATA } from '../lab/hub';
import { apiOf, beachhead, joinHost } from '../lab/operating';
import { ensurePrograms } from '../tools';
import { median, secondsFor, type Figure } from './figures';
import { untilAsleep } from './sleep';

/** A node takes a minute to fall asleep, so several take turns. */
const SITES = ['n1', 'n2', 'n3'].map((name) => new Host(name));
const ROUNDS_EACH = Number(process.env.ROUNDS ?? 3);

const STAGES = [
  "the lock and the server's steps",
  'waiting for the node to wake',
  'staging on the node',
  'starting the container',
];

interface Onboarding {
  id: string;
  calledAt: number;
  seconds: number;
}

const fqdnOn = (site: Host): string => `proxy.${site.fqdn}`;
const folderOn = (site: Host): string => join(site.folder, 'by-hand');

const makeCa = (site: Host): string => `mkdir -p ${folderOn(site)}; cd ${folderOn(site)}
openssl req -x509 -newkey rsa:3072 -noenc -keyout ca.key -out ca.crt -subj /CN=ca`;

const byHand = (site: Host, image: string): string => `cd ${folderOn(site)}; mkdir made config
openssl req -x509 -CA ca.crt -CAkey ca.key -newkey rsa:2048 -noenc -keyout made/server.key -out made/server.crt \\
  -subj /CN=${fqdnOn(site)} -addext subjectAltName=DNS:${fqdnOn(site)} -addext basicConstraints=CA:false
echo '{ server: ${hub.fqdn}, proxy_fqdn: ${fqdnOn(site)}, max_cache_size_mb: 1000 }' >made/config.yaml
echo 'httpd: {}' >made/httpd.yaml
tar -czf proxy.tar.gz -C made .
tar -xzf proxy.tar.gz -C config
docker run --detach --name by-hand --network host --tmpfs /run --volume ${folderOn(site)}/config:/etc/uyuni:ro ${image}`;

const firstByte = (site: Host): string =>
  `until : </dev/tcp/127.0.0.1/443 && curl -fsk https://${fqdnOn(site)}${PROXY_HEALTH_PATH}; do sleep 0.03; done`;

export async function measureOnboarding(): Promise<Figure[]> {
  await ensurePrograms(['openssl']);
  const forwards = await up(SITES.length);
  const api = apiOf(forwards);
  const client = await temporalClient(`127.0.0.1:${forwards.temporal}`, SERVER_DATA);
  const { proxy } = await ensureImages();
  await Promise.all(
    SITES.map(async (site) => {
      await joinHost(site);
      await site.run(['sh', '-e'], makeCa(site));
      // A warm-up round, which fetches the image.
      await onboard(api, site);
    }),
  );

  const ours: number[] = [];
  const awake: number[] = [];
  const stages: number[][] = [];
  const bare: number[] = [];
  for (let round = 0; round < ROUNDS_EACH; round++) {
    for (const site of SITES) {
      await untilAsleep(site, WORKER_CONTAINER);
      const onboarding = await onboard(api, site);
      ours.push(onboarding.seconds);
      stages.push(await stagesOf(client, onboarding, site));
      awake.push((await onboard(api, site)).seconds);
      bare.push(await untilFirstByte(site, () => site.run(['sh', '-e'], byHand(site, proxy.tag))));
      await site.run([
        'sh',
        '-ec',
        `docker rm --force --volumes by-hand; cd ${folderOn(site)}; rm -r made config`,
      ]);
    }
  }
  return [
    { what: "Seconds from the API call to a proxy's first TLS byte", value: median(ours) },
    ...STAGES.map((stage, index) => ({
      what: `  ${stage}`,
      value: median(stages.map((seconds) => seconds[index] ?? NaN)),
    })),
    { what: '  on a node that is awake', value: median(awake) },
    { what: '  by a shell script', value: median(bare) },
    { what: '  on a sleeping node, to the script', value: median(ours, bare), target: ['below', 1.4] },
    { what: '  on a node that is awake, to the script', value: median(awake, bare) },
  ];
}

async function onboard(api: Api, site: Host): Promise<Onboarding> {
  const fqdn = fqdnOn(site);
  const calledAt = Date.now();
  let id = '';
  const seconds = await untilFirstByte(site, async () => {
    ({ id } = (await api.call<Accepted>('POST', '/proxies', { fqdn, node: site.name })).operation);
  });
  await api.ended(id, AbortSignal.timeout(MINUTE));
  await beachhead('proxy', 'remove', fqdn);
  return { id, calledAt, seconds };
}

/** The seconds that each of `STAGES` took, by the times in the workflow's history. */
async function stagesOf(
  client: Client,
  { id, calledAt, seconds }: Onboarding,
  site: Host,
): Promise<number[]> {
  const events = (await client.workflow.getHandle(id).fetchHistory()).events ?? [];
  const steps = events.filter(
    (event) => event.activityTaskScheduledEventAttributes?.taskQueue?.name === `node/${site.name}`,
  );
  const startOf = (step?: (typeof events)[number]): typeof step =>
    events.find((event) =>
      step?.eventId?.equals(event.activityTaskStartedEventAttributes?.scheduledEventId ?? 0),
    );
  const ends = [steps[0], startOf(steps[0]), startOf(steps.at(-1))].map(
    (event) => Number(event?.eventTime?.seconds) + Number(event?.eventTime?.nanos) / 1e9 - calledAt / SECOND,
  );
  return [...ends, seconds].map((end, index) => end - (ends[index - 1] ?? 0));
}

function untilFirstByte(site: Host, start: () => Promise<unknown>): Promise<number> {
  return secondsFor(() =>
    Promise.all([start(), site.run(['timeout', '180', 'bash', '-c', firstByte(site)])]),
  );
}
