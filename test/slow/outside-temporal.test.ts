import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createSecureServer } from 'node:http2';
import { join } from 'node:path';
import { Authority } from '../../adapters/pki/authority';
import { newPrivateKey, publicKeyOf } from '../../adapters/pki/keys';
import { relayTo } from '../support/grpc-relay';
import { stopEverything, TestServer } from '../support/server';
import { scratch, succeeded } from '../support/shell';
import { BareNode } from '../support/site';

afterAll(stopEverything);

// The dev server has no TLS, so a relay in front of it stands in for a secured Temporal.
test('an outside Temporal is reached in its own namespace, by mTLS or by API key', async () => {
  const owner = await new TestServer().start();
  const temporal = connect(`http://${owner.temporalAddress}`).on('error', () => undefined);
  const made = await Authority.create('Temporal CA');
  const ca = new Authority(made.certificate, made.key);
  const { key, certificate: cert } = await ca.issueServer(['127.0.0.1']);

  const front = createSecureServer({
    key,
    cert,
    ca: ca.certificate,
    requestCert: true,
    rejectUnauthorized: false,
  });
  front.on(
    'stream',
    relayTo(temporal, ({ stream, headers, forward }) =>
      stream.session!.socket['authorized'] || headers.authorization === 'Bearer the-key'
        ? forward({ authorization: `Bearer ${owner.apiToken}` })
        : { body: Buffer.alloc(0), trailers: { 'grpc-status': 16, 'grpc-message': 'who?' } },
    ),
  );
  await once(front.listen(0, '127.0.0.1'), 'listening');

  const folder = scratch();
  const file = (name: string, content: string) => (
    writeFileSync(join(folder, name), content),
    join(folder, name)
  );
  const clientKey = await newPrivateKey();
  const clientCertificate = ca.issueIdentity(publicKeyOf(clientKey), 'beachhead', 'urn:client');
  const base = { address: `127.0.0.1:${front.address().port}`, caFile: file('ca', ca.certificate) };
  const ways = {
    'by-certificate': { certFile: file('cert', clientCertificate), keyFile: file('key', clientKey) },
    'by-key': { apiKeyFile: file('api-key', 'the-key\r\n') },
  };
  try {
    for (const [namespace, credentials] of Object.entries(ways)) {
      succeeded(await owner.temporalCli(['operator', 'namespace', 'create', '-n', namespace]));
      const server = await new TestServer({ temporal: { ...base, namespace, ...credentials } }).start();
      await (await BareNode.join(server, 'n1')).connection.close();
      expect(
        await server.json('proxy', 'add', 'far.example.com', '--server', 'parent.example.com'),
      ).toMatchObject({ state: 'ready' });
      expect(readFileSync(server.local.logFile, 'utf8')).not.toContain('the-key');
      await server.stop();
    }
    expect(await owner.json('operation', 'list')).toEqual([]);
    await expect(new TestServer({ temporal: base }).start()).rejects.toThrow(
      /Cannot use the namespace default .*who\?/,
    );
  } finally {
    front.close();
    temporal.destroy();
  }
});
