/**
 * Debian's docker-registry, behind a relay that records what crosses the link and can misbehave. The token service and
 * the blob store are stand-ins, but the registry itself checks the tokens and sends the redirects.
 */
import { spawn, type ChildProcess } from 'node:child_process';
import { randomBytes, randomUUID, sign, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, request, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import send from 'send';
import { packTar } from '../../adapters/formats/archive';
import { Authority } from '../../adapters/pki/authority';
import { sha256 } from '../../adapters/pki/digest';
import { eventually } from './conditions';
import { scratch } from './shell';

export const PASSWORD = 'open sesame:1';
export const LOGIN = `ann:${PASSWORD}`;
/** `LOGIN` under bcrypt, the only hash that docker-registry takes. */
const HTPASSWD = 'ann:$2b$04$oBnvlj6rMF7FIsIwNx5M/Oug2HyCGcv6SPHDG.mqtKNFknt2hq.jC\n';

export const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
export const INDEX = 'application/vnd.oci.image.index.v1+json';

export const basic = (login: string) => ({ authorization: `Basic ${Buffer.from(login).toString('base64')}` });

const described = (mediaType: string, bytes: Buffer) => ({
  descriptor: { mediaType, digest: `sha256:${sha256(bytes)}`, size: bytes.length },
  digest: `sha256:${sha256(bytes)}`,
  bytes,
});

/** A layer that engines can unpack, of about `size` bytes that do not compress. */
export async function layerOf(size: number) {
  const tar = await packTar([{ name: randomUUID(), mode: 0o644, content: randomBytes(size) }]);
  const packed = gzipSync(tar, { level: 1 });
  return {
    ...described('application/vnd.oci.image.layer.v1.tar+gzip', packed),
    diffId: `sha256:${sha256(tar)}`,
  };
}

export type Layer = Awaited<ReturnType<typeof layerOf>>;

/** Returns true if it has answered. */
type Interference = (request: IncomingMessage, response: ServerResponse) => unknown;

export class TestRegistry {
  /** Each request that reached the relay, the token service or the blob store. */
  readonly seen: { at: string; method: string; url: string; headers: Record<string, string> }[] = [];
  /** The bytes of each digest's content that have been sent. */
  readonly sent = new Map<string, number>();
  /** What the token service accepts. Anybody may pull under public/. */
  readonly logins = new Set([LOGIN]);
  before: Interference | undefined;
  /** Drops connections, as a dead link does once it has timed out. */
  isCut = false;
  /** The next blob is broken off, or held up until `release` is called, after so many bytes. */
  interruption: { after: number; hold?: Promise<unknown> } | undefined;
  url: string;
  storeUrl: string | undefined;
  readonly folder = scratch();
  private readonly socket = join(this.folder, 'socket');
  private readonly servers: Server[] = [];
  private signer: { certificate: string; key: string };
  private process: ChildProcess;

  constructor(private readonly auth: 'none' | 'basic' | 'token') {}

  /** It listens on loopback, unless `place` gives a socket, the URL that leads to it and a certificate. */
  async start({ redirects = false, place = undefined } = {}) {
    const listen = async (server: Server, on: object = { host: '127.0.0.1', port: 0 }) => {
      this.servers.push(server);
      await once(server.listen(on), 'listening');
      return `http://127.0.0.1:${server.address().port}`;
    };
    const front = (asked, response) => this.answer(asked, response);
    const local = await listen(
      place ? createTlsServer(place.tls, front) : createServer(front),
      place?.socket,
    );
    this.url = place?.url ?? local;
    if (redirects) this.storeUrl = await listen(createServer((...both) => this.serveBlob(...both)));

    const file = (name: string, text: string) => (
      writeFileSync(join(this.folder, name), text),
      join(this.folder, name)
    );
    if (this.auth === 'token') this.signer = await Authority.create('Token service');
    const auth = {
      none: undefined,
      basic: { htpasswd: { realm: 'test', path: file('htpasswd', HTPASSWD) } },
      token: this.signer && {
        token: {
          realm: `${this.url}/token`,
          service: 'registry',
          issuer: 'test',
          rootcertbundle: file('signer.crt', this.signer.certificate),
        },
      },
    }[this.auth];
    const settings = {
      version: '0.1',
      storage: { filesystem: { rootdirectory: this.folder }, delete: { enabled: true } },
      http: { net: 'unix', addr: this.socket, relativeurls: true },
      middleware: redirects
        ? { storage: [{ name: 'redirect', options: { baseurl: this.storeUrl } }] }
        : undefined,
      auth,
    };
    this.process = spawn('docker-registry', ['serve', file('config.yml', JSON.stringify(settings))], {
      stdio: 'ignore',
    });
    await eventually(() => this.call('GET', '', '/v2/'));
    return this;
  }

  stop() {
    this.process.kill();
    for (const server of this.servers) server.close().closeAllConnections();
  }

  /** Makes it behave again, and forgets the requests. */
  reset() {
    Object.assign(this, { before: undefined, isCut: false, interruption: undefined });
    this.seen.length = 0;
  }

  requestsFor(part: string, method = 'GET') {
    return this.seen.filter((each) => each.method === method && each.url.includes(part));
  }

  async push(repository: string, tag: string | undefined, layers: Layer[], architecture = 'amd64') {
    const rootfs = { type: 'layers', diff_ids: layers.map(({ diffId }) => diffId) };
    const settings = JSON.stringify({ architecture, os: 'linux', config: { Cmd: ['true'] }, rootfs });
    const config = described('application/vnd.oci.image.config.v1+json', Buffer.from(settings));
    for (const { digest, bytes } of [config, ...layers]) {
      const { location } = await this.call('POST', repository, `/v2/${repository}/blobs/uploads/`);
      await this.call('PUT', repository, `${location}&digest=${digest}`, bytes);
    }
    const fields = { config: config.descriptor, layers: layers.map(({ descriptor }) => descriptor) };
    return { ...(await this.pushManifest(repository, tag, MANIFEST, fields)), config, layers, architecture };
  }

  pushIndex(repository: string, tag: string, images) {
    const manifests = images.map(({ descriptor, architecture }) => ({
      ...descriptor,
      platform: { os: 'linux', architecture },
    }));
    return this.pushManifest(repository, tag, INDEX, { manifests });
  }

  /** Asks the registry itself, with every right to the repository. */
  async call(method: string, repository: string, path: string, body?: Buffer, type?: string) {
    const token = this.signer && {
      authorization: `Bearer ${this.tokenFor(repository, ['pull', 'push', 'delete', '*'])}`,
    };
    const headers = { ...basic(LOGIN), ...token, ...(type && { 'content-type': type }) };
    const [reply] = await once(
      request({ socketPath: this.socket, method, path, headers }).end(body),
      'response',
    );
    const text = String(await buffer(reply));
    if (reply.statusCode >= 300) throw new Error(`${method} ${path}: ${reply.statusCode} ${text}`);
    return reply.headers;
  }

  private async pushManifest(repository: string, tag: string | undefined, mediaType: string, fields: object) {
    const manifest = described(
      mediaType,
      Buffer.from(JSON.stringify({ schemaVersion: 2, mediaType, ...fields })),
    );
    await this.call(
      'PUT',
      repository,
      `/v2/${repository}/manifests/${tag ?? manifest.digest}`,
      manifest.bytes,
      mediaType,
    );
    return manifest;
  }

  private async answer(asked: IncomingMessage, response: ServerResponse) {
    if (this.isCut) return asked.socket.destroy();
    const { method, url, headers } = asked;
    const isToken = url.startsWith('/token');
    this.seen.push({ at: isToken ? 'token service' : 'registry', method, url, headers });
    if ((await this.before?.(asked, response)) === true) return;
    if (isToken) return this.giveToken(asked, response);

    const [reply] = await once(
      request({ socketPath: this.socket, method, path: url, headers }).end(),
      'response',
    );
    response.writeHead(reply.statusCode, reply.headers);
    const digest = reply.statusCode < 300 && method === 'GET' ? /sha256:\w+/.exec(url)?.[0] : undefined;
    let interruption = digest && url.includes('/blobs/') ? this.interruption : undefined;
    if (interruption) this.interruption = undefined;
    let passed = 0;
    for await (const chunk of reply) {
      if (response.destroyed) return;
      if (digest) this.sent.set(digest, (this.sent.get(digest) ?? 0) + chunk.length);
      await new Promise((resolve) => response.write(chunk, resolve));
      if (!interruption || (passed += chunk.length) < interruption.after) continue;
      if (!interruption.hold) return asked.socket.end();
      await interruption.hold;
      interruption = undefined;
    }
    response.end();
  }

  private serveBlob(asked: IncomingMessage, response: ServerResponse) {
    const { method, url, headers } = asked;
    this.seen.push({ at: 'blob store', method, url, headers });
    // As S3 does with a URL that is signed for GET.
    if (method !== 'GET' || headers.authorization) response.writeHead(403).end();
    else send(asked, url, { root: this.folder }).pipe(response);
  }

  private giveToken({ url, headers }: IncomingMessage, response: ServerResponse) {
    const login = headers.authorization && Buffer.from(headers.authorization.slice(6), 'base64').toString();
    if (login && !this.logins.has(login)) return response.writeHead(401).end();
    const repository = new URL(url, this.url).searchParams.get('scope')?.split(':')[1] ?? '';
    const token = this.tokenFor(repository, login || repository.startsWith('public/') ? ['pull'] : []);
    return response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify({ token }));
  }

  private tokenFor(name: string, actions: string[]) {
    const now = Math.floor(Date.now() / 1000);
    const header = {
      typ: 'JWT',
      alg: 'RS256',
      x5c: [new X509Certificate(this.signer.certificate).raw.toString('base64')],
    };
    const access = [{ type: 'repository', name, actions }];
    const claims = { iss: 'test', aud: 'registry', nbf: now - 5, exp: now + 60, jti: randomUUID(), access };
    const signed = [header, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
      .join('.');
    return `${signed}.${sign('sha256', Buffer.from(signed), this.signer.key).toString('base64url')}`;
  }
}
