/** Lets a test's own servers and clients stand on a lab host. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { request as plainRequest } from 'node:http';
import { request as tlsRequest } from 'node:https';
import { join } from 'node:path';
import type { Host } from '../../scripts/src/lab/host';
import { eventually } from './conditions';
import { scratch } from './shell';

/** A socket keeps the network that it was made in, whichever process it is handed to. */
export async function socketOn(host: Host, port: number) {
  const script = `const s = require('net').createServer().listen(${port}, '::', () => process.send('', s, () => process.exit()))`;
  const [program, ...words] = host.command([process.execPath, '-e', script]);
  const [, server] = await once(
    spawn(program, words, { stdio: ['ignore', 'ignore', 'inherit', 'ipc'] }),
    'message',
  );
  return server;
}

/** Starts a program that runs until the lab goes down, and returns its process id. */
export function daemonOn(host: Host, words: string[]) {
  const [program, ...rest] = host.command(words);
  const child = spawn(program, rest, { stdio: 'ignore' });
  child.unref();
  return child;
}

/** A socket file that leads from a host to an address. */
export async function wireFrom(host: Host, address: string) {
  const path = join(scratch(), 'wire');
  daemonOn(host, ['socat', `UNIX-LISTEN:${path},fork,backlog=256`, `TCP:${address}`]);
  await eventually(() => expect(existsSync(path)).toBe(true));
  return path;
}

/** An HTTPS client on a lab host, which verifies the server, or a plain one on loopback. */
export class LabClient {
  private constructor(
    private readonly options: object,
    private readonly request = tlsRequest,
  ) {}

  static onLoopback(port: number) {
    return new LabClient({ host: '127.0.0.1', port, agent: false }, plainRequest);
  }

  static async on(host: Host, fqdn: string, ca: string, port = 443) {
    return new LabClient({
      socketPath: await wireFrom(host, `${fqdn}:${port}`),
      host: fqdn,
      servername: fqdn,
      ca,
      agent: false,
    });
  }

  /** Resolves at the headers. `whole` resolves when the body ends, and is false if it was broken off. */
  async open(path: string, headers = {}, method = 'GET', body?: string) {
    const [response] = await once(
      this.request({ ...this.options, path, headers, method }).end(body),
      'response',
    );
    const chunks: Buffer[] = [];
    const download = {
      status: response.statusCode,
      headers: response.headers,
      cache: response.headers['x-cache-status'],
      received: 0,
      bytes: () => Buffer.concat(chunks),
      whole: new Promise((resolve) => response.on('close', () => resolve(response.complete))),
    };
    response
      .on('error', () => undefined)
      .on('data', (chunk) => (download.received += chunks[chunks.push(chunk) - 1].length));
    return download;
  }

  async get(path: string, headers = {}, method = 'GET', body?: string) {
    const { status, cache, whole, bytes, ...rest } = await this.open(path, headers, method, body);
    expect(await whole).toBe(true);
    return { status, cache, headers: rest.headers, body: bytes(), text: bytes().toString('utf8', 0, 4096) };
  }
}

/** Leaves a host no way out but DNS and an HTTP proxy on port 3128. */
export async function allowOnlyHttpProxy(host: Host) {
  for (const rule of [
    '-o lo',
    '-m conntrack --ctstate ESTABLISHED',
    '-p udp --dport 53',
    '-p tcp --dport 3128',
  ])
    await host.run(`iptables -A OUTPUT ${rule} -j ACCEPT`.split(' '));
  await host.run('iptables -A OUTPUT -j REJECT'.split(' '));
}
