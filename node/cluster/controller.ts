import { constants, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createSecureContext, createServer, type SecureContextOptions, type TLSSocket } from 'node:tls';
import { Agent, request } from 'undici';
import { Authority, type KeyAndCertificate } from '../../adapters/pki/authority';
import { issueCredentials } from '../../adapters/pki/cluster-credentials';
import type { Log } from '../../adapters/system/log';
import { pause, pollFor } from '../../adapters/system/waiting';
import { controllerSettings, type ControllerSettings } from '../../model/clusters/reports';
import { CONTROLLER_FILE } from '../../model/sites/engine';
import { parseJson } from '../../model/values/parse';
import { DAY, MINUTE, SECOND } from '../../model/values/quantities';

/**
 * The controller serves a manager's engine API over mutual TLS. It issues its own certificate from the host's copy of
 * the cluster's root CA, so it works while the server is unreachable.
 */

export async function readControllerSettings(directory: string): Promise<ControllerSettings> {
  const text = await readFile(join(directory, CONTROLLER_FILE), 'utf8');
  return parseJson(controllerSettings, text, CONTROLLER_FILE);
}

export async function serveEngine(
  settings: ControllerSettings,
  socket: string,
  log: Log,
  stop: AbortSignal,
): Promise<void> {
  const { root, external, names, port, lifetime } = settings;
  const contextOf = ({ key, certificate }: KeyAndCertificate): SecureContextOptions => ({
    key,
    cert: certificate,
    ca: root.certificate,
  });
  const issue = async (): Promise<SecureContextOptions> =>
    contextOf(await new Authority(root.certificate, root.key).issueServer(names, {}, lifetime));
  const own = external && {
    context: createSecureContext(contextOf(external)),
    leaf: new X509Certificate(external.certificate),
  };

  const server = createServer(
    {
      ...(await issue()),
      requestCert: true,
      rejectUnauthorized: true,
      handshakeTimeout: 30 * SECOND,
      // "docker exec" closes its side of the connection at the end of its input, and goes on reading.
      allowHalfOpen: true,
      // A resumed session would skip the check of the certificate's dates.
      secureOptions: constants.SSL_OP_NO_TICKET,
      SNICallback: (name, use) => {
        use(null, own?.leaf.checkHost(name) === undefined ? undefined : own.context);
      },
    },
    (client) => {
      relay(client, socket);
    },
  );
  await once(server.listen(port), 'listening');
  log.info(`Serving the engine on port ${port} as ${names.join(', ')}`);

  let issuedAt = Date.now();
  while (!stop.aborted) {
    await pause(Math.min(lifetime / 10, MINUTE), stop);
    // Use the wall clock: on a host with no clock battery it jumps after boot, and the certificate must be reissued.
    if (Math.abs(Date.now() - issuedAt) < lifetime / 2) continue;
    issuedAt = Date.now();
    server.setSecureContext({ ...(await issue()), secureOptions: constants.SSL_OP_NO_TICKET });
    log.info('Has a new certificate');
  }
  server.close();
}

/** Pings the engine through the controller, as an operator's client would. Retries while the controller starts. */
export async function controllerAnswers({ root, port }: ControllerSettings): Promise<boolean> {
  const { key, certificate } = await issueCredentials(root, MINUTE);
  const dispatcher = new Agent({ connect: { ca: root.certificate, cert: certificate, key } });
  const signal = AbortSignal.timeout(20 * SECOND);
  const ping = (): Promise<true | undefined> =>
    request(`https://127.0.0.1:${port}/_ping`, { dispatcher, signal }).then(
      ({ statusCode }) => statusCode === 200 || undefined,
      () => undefined,
    );
  return pollFor(ping, 150, signal)
    .catch(() => false)
    .finally(() => dispatcher.destroy());
}

function relay(client: TLSSocket, socket: string): void {
  const engine = connect({ path: socket, allowHalfOpen: true });
  // A connection must not outlive the credentials that opened it.
  const left = Date.parse(client.getPeerCertificate().valid_to) - Date.now();
  const expiry = setTimeout(() => client.destroy(), Math.min(left, 7 * DAY));
  client
    .setKeepAlive(true, MINUTE)
    .on('error', () => undefined)
    .on('close', () => {
      clearTimeout(expiry);
      engine.destroy();
    });
  engine.on('error', () => client.destroy());
  client.pipe(engine).pipe(client);
}
