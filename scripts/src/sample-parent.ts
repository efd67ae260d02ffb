/** A small apt repository and its server, which the lab and the demo use as a proxy's parent. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { createServer, type RequestListener, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { join } from 'node:path';
import send from 'send';
import { packTar, packTarball } from '../../adapters/formats/archive';
import { Authority } from '../../adapters/pki/authority';
import { sha256 } from '../../adapters/pki/digest';
import { endpointOf } from '../../model/values/addresses';
import { shellQuote } from '../../model/values/text';

export const SAMPLE_PACKAGE = 'beachhead-hello';
export const SAMPLE_FILE = `${SAMPLE_PACKAGE}_1.0_all.deb`;
export const SAMPLE_GREETING = 'Hello from a package that came through Beachhead.';

/** Fills a folder with the repository under www/debian, and with a certificate from a private CA. */
export async function createSampleParent(folder: string, hosts: string[]): Promise<void> {
  const control = [
    `Package: ${SAMPLE_PACKAGE}`,
    'Version: 1.0',
    'Architecture: all',
    'Maintainer: Beachhead <lab@lab.test>',
    'Description: A sample package\n',
  ].join('\n');
  const deb = await debianPackage(control);
  const index = `${control}Filename: ./${SAMPLE_FILE}\nSize: ${deb.length}\nSHA256: ${sha256(deb)}\n`;
  const release = `Date: ${new Date(Date.now() - 3_600_000).toUTCString()}\nSHA256:\n ${sha256(index)} ${index.length} Packages\n`;

  const ca = await Authority.create('Sample parent CA');
  const { certificate, key } = await new Authority(ca.certificate, ca.key).issueServer(hosts);
  await mkdir(join(folder, 'www', 'debian'), { recursive: true });
  const files = {
    [`www/debian/${SAMPLE_FILE}`]: deb,
    'www/debian/Packages': index,
    'www/debian/Release': release,
    'ca.crt': ca.certificate,
    'server.crt': certificate,
    'server.key': key,
    'access.log': '',
  };
  for (const [name, content] of Object.entries(files)) await writeFile(join(folder, name), content);
}

export async function serveSampleParent(folder: string, url: URL): Promise<Server> {
  const serve: RequestListener = (request, response) => {
    appendFileSync(join(folder, 'access.log'), `${request.method ?? ''} ${request.url ?? ''}\n`);
    send(request, (request.url ?? '').replace(/\?.*/, ''), { root: join(folder, 'www') }).pipe(response);
  };
  const [cert, key] = await Promise.all([
    readFile(join(folder, 'server.crt')),
    readFile(join(folder, 'server.key')),
  ]);
  const server = (
    url.protocol === 'http:' ? createServer(serve) : createTlsServer({ cert, key }, serve)
  ).listen(endpointOf(url));
  await once(server, 'listening');
  return server;
}

/** How many times the sample package has been asked of the parent. */
export async function packageRequests(folder: string): Promise<number> {
  return (await readFile(join(folder, 'access.log'), 'utf8'))
    .split('\n')
    .filter((line) => line.includes(SAMPLE_FILE)).length;
}

/** A shell script that installs the sample package with apt from a proxy. It reads the serving CA as input. */
export function aptInstallScript(proxyUrl: string): string {
  return [
    'set -e',
    'cat >/etc/apt/beachhead-ca.crt',
    `echo 'Acquire::https::CaInfo "/etc/apt/beachhead-ca.crt";' >/etc/apt/apt.conf.d/90beachhead`,
    'rm -f /etc/apt/sources.list.d/*',
    // The sample repository is unsigned. "trusted" waives that, and nothing about TLS.
    `echo ${shellQuote(`deb [trusted=yes] ${proxyUrl}/debian ./`)} >/etc/apt/sources.list`,
    'apt-get -qq update --error-on=any',
    `DEBIAN_FRONTEND=noninteractive apt-get -qqy install ${SAMPLE_PACKAGE} >/dev/null`,
    SAMPLE_PACKAGE,
  ].join('\n');
}

/** A .deb is an ar archive of three members. Making it here spares the demo a need for dpkg. */
async function debianPackage(control: string): Promise<Buffer> {
  const program = `#!/bin/sh\necho '${SAMPLE_GREETING}'\nexit\n${randomBytes(256 * 1024).toString('base64')}\n`;
  const members = {
    'debian-binary': Buffer.from('2.0\n'),
    'control.tar.gz': await packTarball([{ name: './control', mode: 0o644, content: control }]),
    'data.tar': await packTar([{ name: `./usr/bin/${SAMPLE_PACKAGE}`, mode: 0o755, content: program }]),
  };
  const parts = Object.entries(members).flatMap(([name, content]) => [
    Buffer.from(
      `${name.padEnd(16)}${'0'.padEnd(12)}0     0     100644  ${String(content.length).padEnd(10)}\`\n`,
    ),
    content,
    Buffer.from('\n'.repeat(content.length % 2)),
  ]);
  return Buffer.concat([Buffer.from('!<arch>\n'), ...parts]);
}

/** Random bytes that begin as a package of that name does, or a proxy would not keep them. */
export function randomFile(path: string, size: number): Buffer {
  const bytes = randomBytes(size);
  // A file that happened to begin with "{" or "<" would be taken for an error page.
  bytes.write('\0');
  if (path.endsWith('rpm')) bytes.write('edabeedb', 'hex');
  if (path.endsWith('deb')) bytes.write('!<arch>\n');
  return bytes;
}
