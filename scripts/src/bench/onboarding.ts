/** From the API call to a proxy's first TLS byte, beside a shell script that starts the same image on the same host. */
import { join } from 'node:path';
import { ensureImages } from '../../../adapters/engine/image-build';
import { PROXY_HEALTH_PATH } from '../../../model/proxies/files';
import { MINUTE } from '../../../model/values/quantities';
import type { Accepted } from '../../../model/views';
import type { Api } from '../api';
import { up } from '../lab';
import { Host, hub } from '../lab/host';
import { apiOf, beachhead, joinHost } from '../lab/operating';
import { ensurePrograms } from '../tools';
import { median, secondsFor, type Figure } from './figures';

const ROUNDS = 9;
const site = new Host('n1');
const FQDN = `proxy.${site.fqdn}`;
const FOLDER = join(site.folder, 'by-hand');

const MAKE_CA = `mkdir -p ${FOLDER}; cd ${FOLDER}
openssl req -x509 -newkey rsa:3072 -noenc -keyout ca.key -out ca.crt -subj /CN=ca`;

const byHand = (image: string): string => `cd ${FOLDER}; mkdir made config
openssl req -x509 -CA ca.crt -CAkey ca.key -newkey rsa:2048 -noenc -keyout made/server.key -out made/server.crt \\
  -subj /CN=${FQDN} -addext subjectAltName=DNS:${FQDN} -addext basicConstraints=CA:false
echo '{ server: ${hub.fqdn}, proxy_fqdn: ${FQDN}, max_cache_size_mb: 1000 }' >made/config.yaml
echo 'httpd: {}' >made/httpd.yaml
tar -czf proxy.tar.gz -C made .
tar -xzf proxy.tar.gz -C config
docker run --detach --name by-hand --network host --tmpfs /run --volume ${FOLDER}/config:/etc/uyuni:ro ${image}`;

const FIRST_BYTE = `until : </dev/tcp/127.0.0.1/443 && curl -fsk https://${FQDN}${PROXY_HEALTH_PATH}; do sleep 0.03; done`;

export async function measureOnboarding(): Promise<Figure[]> {
  await ensurePrograms(['openssl']);
  const api = apiOf(await up(1));
  const { proxy } = await ensureImages();
  await joinHost(site);
  await site.run(['sh', '-e'], MAKE_CA);
  // A warm-up round, which fetches the image.
  await onboard(api);

  const ours: number[] = [];
  const bare: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    ours.push(await onboard(api));
    bare.push(await untilFirstByte(() => site.run(['sh', '-e'], byHand(proxy.tag))));
    await site.run(['sh', '-ec', `docker rm --force --volumes by-hand; cd ${FOLDER}; rm -r made config`]);
  }
  return [
    { what: "Seconds from the API call to a proxy's first TLS byte", value: median(ours) },
    { what: '  by a shell script', value: median(bare) },
    { what: '  the one to the other', value: median(ours, bare), target: ['below', 2] },
  ];
}

async function onboard(api: Api): Promise<number> {
  let id = '';
  const seconds = await untilFirstByte(async () => {
    ({ id } = (await api.call<Accepted>('POST', '/proxies', { fqdn: FQDN, node: site.name })).operation);
  });
  await api.ended(id, AbortSignal.timeout(MINUTE));
  await beachhead('proxy', 'remove', FQDN);
  return seconds;
}

function untilFirstByte(start: () => Promise<unknown>): Promise<number> {
  return secondsFor(() => Promise.all([start(), site.run(['timeout', '180', 'bash', '-c', FIRST_BYTE])]));
}
