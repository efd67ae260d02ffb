import { certificate } from './certificates';
import { eventually } from './conditions';
import { inspect, sh, type Lab } from './lab';

/** Renews a proxy's certificate twice: a certificate that is placed by hand makes the first fail, and is then removed. */
export async function failThenRenew(lab: Lab, host, fqdn: string) {
  const { Mounts } = await inspect(host, `beachhead-proxy-${fqdn}`);
  const folder = Mounts.find(({ Destination }) => Destination === '/etc/uyuni').Source;
  const placed = certificate('/CN=placed', { names: [fqdn] });
  const showsPlaced = async () =>
    (await sh(host, `openssl s_client -connect ${fqdn}:443 </dev/null`)).includes(placed.certificate);
  const renew = async () =>
    JSON.parse((await lab.cli(['cert', 'renew', fqdn, '--role', 'proxy', '--json'])).stdout);

  await lab.json('proxy', 'show', fqdn);
  await sh(host, `cp ${placed.crt} ${folder}/server.crt && cp ${placed.keyFile} ${folder}/server.key`);
  await eventually(async () => expect(await showsPlaced()).toBe(true));
  expect((await renew()).outcomes).toMatchObject([{ state: 'failed' }]);
  await sh(host, `rm ${folder}/server.crt ${folder}/server.key`);
  await eventually(async () => expect(await showsPlaced()).toBe(false));
  expect((await renew()).outcomes).toMatchObject([{ state: 'renewed' }]);
}
