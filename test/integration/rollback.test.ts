import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:tls';
import { GatewayClient } from '../../adapters/gateway/client';
import { SiteIdentity } from '../../adapters/gateway/site-identity';
import { fingerprintOf } from '../../adapters/pki/certificates';
import { MasterKey } from '../../adapters/pki/sealing';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { Fleet } from '../../adapters/store/fleet';
import { createLog } from '../../adapters/system/log';
import { settings } from '../../model/settings';
import { enrolmentReply } from '../../model/sites/gateway';
import { Listeners } from '../../services/certificates/listeners';
import { certificate, chainAt } from '../support/certificates';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { BareNode } from '../support/site';

const log = createLog('silent');

afterAll(stopEverything);

test('a site whose new certificate fails its trial saves nothing, and goes on with the old one', async () => {
  const { identity: held, connection } = await BareNode.join(await new TestServer().start(), 'n1');
  await connection.close();
  const gateway = new GatewayClient(held.gateways, held);
  const save = jest.fn();
  const request = async (csr: string) => ({
    ...(await gateway.post('/v1/identity/renewal', { csr }, enrolmentReply)),
    root: certificate('/CN=Wrong root').certificate,
  });
  const identity = new SiteIdentity(gateway, { request, save }, log);

  await expect(identity.renew(identity.fingerprint)).rejects.toThrow(
    'failed its trial, so the old one stays',
  );
  expect(save).not.toHaveBeenCalled();
  expect(gateway.route).toEqual(held);
  await (await gateway.send('/v1/identity/trial', { method: 'POST' })).body.dump();
  await gateway.close();
});

test("a server's certificate that fails its handshake leaves the port and the store as they were", async () => {
  const fleet = await Fleet.open(
    new DirectoryStore(scratch()),
    new MasterKey(randomBytes(32)),
    settings.parse({}),
  );
  const listeners = new Listeners(fleet, { gateway: ['127.0.0.1'] }, log);
  const pair = await listeners.first('gateway');
  const [port, stale] = [1, 2].map(() =>
    createServer({ key: pair.key, cert: pair.certificate }).listen(0, '127.0.0.1'),
  );
  await Promise.all([port, stale].map((each) => once(each, 'listening')));
  // The handshake goes to a port that never gets the new certificate.
  listeners.add(
    'gateway',
    { setSecureContext: port.setSecureContext.bind(port), address: () => stale.address() },
    pair,
  );

  await expect(listeners.renew('gateway', fingerprintOf(pair.certificate))).rejects.toThrow(
    'it shows another certificate',
  );
  const ca = (await fleet.authorities.read()).fleet.certificate;
  const [shown] = await chainAt({ host: '127.0.0.1', port: port.address().port, ca });
  expect([String(shown), await fleet.serverCertificates.get('gateway')]).toEqual([pair.certificate, pair]);
  for (const each of [port, stale]) each.close();
});
