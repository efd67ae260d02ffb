import { createHash, randomBytes } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { join, relative } from 'node:path';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { randomFile } from '../../scripts/src/sample-parent';
import { UyuniApi } from './uyuni';

const INSTALL_TREES = /^\/(ks\/dist|ty)\//;
const DOWNLOADS = '/rhn/manager/download/';

let clock = Date.parse('2024-01-01');

export const digest = (content) => createHash('sha256').update(content).digest('hex');

/**
 * A stand-in for a proxy's parent. Under the download path it treats tokens as Uyuni does, and like Uyuni it
 * sends no ETag unless a file is given one. A test can hold or cut any transfer at an exact byte.
 */
export class StandInParent {
  readonly files = new Map();
  /** Each token's channels. */
  readonly tokens = new Map<string, string[]>();
  /** Saltboot's images: for "PATH?orgid=N" under /saltboot, the path under /os-images. */
  readonly images = new Map<string, string>();
  readonly requests = [];
  readonly api: UyuniApi;
  /** How it fails, if it does. */
  outage: 'reset' | 503 | undefined;
  /** Something that stands before it, and gets each request first. It returns a true value if it has answered. */
  before: ((request, response) => unknown) | undefined;
  private readonly servers = [];
  private readonly releases = new EventEmitter().setMaxListeners(0);

  constructor(readonly hostname: string) {
    this.api = new UyuniApi(hostname);
  }

  /** `options` are fields of the file: see `send`. Each version is a minute newer than the last. */
  put(path: string, content: Buffer | string | number, options = {}) {
    const bytes = typeof content === 'number' ? randomFile(path, content) : Buffer.from(content);
    this.files.set(path, { content: bytes, modified: (clock += 60_000), ranges: true, ...options });
    return bytes;
  }

  putFolder(prefix: string, folder: string) {
    for (const entry of readdirSync(folder, { recursive: true, withFileTypes: true })) {
      const file = join(entry.parentPath, entry.name);
      const path = `${prefix}/${relative(folder, file)}`;
      if (entry.isFile() && !this.files.get(path)?.content.equals(readFileSync(file)))
        this.put(path, readFileSync(file));
    }
  }

  /** A JWT in form, as Uyuni's are. */
  grant(channels: string[], claims = {}) {
    const parts = [{ alg: 'HS256' }, { onlyChannels: channels, ...claims }, randomBytes(20)];
    const token = parts
      .map((part) => (Buffer.isBuffer(part) ? part : Buffer.from(JSON.stringify(part))).toString('base64url'))
      .join('.');
    this.tokens.set(token, channels);
    return token;
  }

  /** Lets the transfers that wait at `holdAt` go on, or cuts them there. */
  release(path: string, how: 'go on' | 'cut') {
    this.files.get(path).holdAt = undefined;
    this.releases.emit(path, how);
  }

  asked(part: string, method?: string) {
    return this.requests.filter(
      (each) => each.path.includes(part) && (method ?? each.method) === each.method,
    );
  }

  sent(part: string) {
    return this.asked(part).reduce((total, { sent }) => total + sent, 0);
  }

  /** `where` is what `listen` takes. */
  async listen(where, tls?) {
    const handle = (request, response) => this.handle(request, response).catch(() => response.destroy());
    const server = tls
      ? createTlsServer({ cert: tls.certificate, key: tls.key }, handle)
      : createServer(handle);
    await once(server.listen(where), 'listening');
    this.servers.push(server);
    return server;
  }

  close() {
    for (const server of this.servers.splice(0)) server.close().closeAllConnections();
  }

  private async handle(request, response) {
    const { method, headers, url } = request;
    const [spelling, query] = url.split(/\?(.*)/);
    const path = decodeURIComponent(spelling);
    if (this.outage === 'reset') return request.socket.destroy();
    if (this.outage) return response.writeHead(this.outage).end();
    const record = {
      method,
      path,
      query,
      headers,
      from: request.socket.remoteAddress,
      sent: 0,
      at: Date.now(),
    };
    this.requests.push(record);
    if (await this.before?.(request, response)) return undefined;

    if (method === 'POST' && ['/rpc/api', '/XMLRPC'].includes(path))
      return response.end(await this.api.answer(path, await text(request)));
    if (path.startsWith('/download/cblr/')) return this.api.autoinstall(request, response);
    if (path === '/rhn/manager/api/echo')
      return response.end(JSON.stringify({ method, query, headers, body: await text(request) }));

    if (path.startsWith('/saltboot/')) return this.redirectToImage(path, query, response);
    if (path.startsWith('/tftp/') && [...this.files.keys()].some((each) => each.startsWith(`${path}/`)))
      return response.writeHead(301, { location: `${spelling}/` }).end();

    const file = this.files.get(path);
    if (path.startsWith(DOWNLOADS) && (file || !/(\.asc|\.key|InRelease|Release\.gpg)$/.test(path))) {
      const basic = headers.authorization && Buffer.from(headers.authorization.slice(6), 'base64').toString();
      const forms = [query, headers['x-mgr-auth'], basic].filter(Boolean);
      if (forms.length > 1) return response.writeHead(400).end();
      if (!this.tokens.get(forms[0])?.includes(path.slice(DOWNLOADS.length).split('/')[0]))
        return response.writeHead(403).end();
    }
    if (!file) return response.writeHead(404).end('Not here');
    if (file.login && headers.authorization !== `Basic ${btoa(file.login)}`)
      return response.writeHead(401, { 'www-authenticate': 'Basic realm="repo"' }).end();
    if (file.apiKey !== headers['x-api-key']) return response.writeHead(403).end();
    if (file.redirect) return response.writeHead(302, { location: file.redirect }).end();
    if (method === 'HEAD' && file.noHead) return response.writeHead(405).end();
    if (INSTALL_TREES.test(path)) return this.sendFromTree(file, record, response);
    return this.send(file, record, response);
  }

  /** Answers as another back end would, whose copy of the file differs in these fields. */
  async sendOther(request, response, differences) {
    const record = this.requests.findLast(({ headers }) => headers === request.headers);
    await this.send({ ...this.files.get(record.path), ...differences }, record, response);
    return true;
  }

  /** Uyuni names itself as it is configured, whatever name and scheme it was asked by. */
  private redirectToImage(path: string, query: string | undefined, response) {
    const orgid = new URLSearchParams(query).get('orgid');
    const image = this.images.get(`${path}?orgid=${orgid}`);
    if (!image) return response.writeHead(orgid ? 404 : 400).end();
    return response.writeHead(301, { location: `https://${this.hostname}${encodeURI(image)}` }).end();
  }

  /** Uyuni's HEAD has a checksum and no date here. Its GET ignores conditions, and adds a byte to an open range. */
  private sendFromTree(file, record, response) {
    const { content } = file;
    if (record.method === 'HEAD')
      return response
        .writeHead(200, { 'content-length': content.length, 'x-rhn-checksum': digest(content) })
        .end();
    delete record.headers['if-modified-since'];
    const from = /^bytes=(\d+)-$/.exec(record.headers.range ?? '')?.[1];
    if (!from) return this.send(file, record, response);
    const headers = { 'content-range': `bytes ${from}-${content.length}/${content.length}` };
    return this.send(
      { ...file, content: Buffer.concat([content, Buffer.alloc(1)]), headers },
      record,
      response,
    );
  }

  private async send(file, record, response) {
    const { content, modified, etag, ranges, holdAt, cutEvery, chunked } = file;
    const tag = etag && `"${etag === true ? digest(content) : etag}"`;
    const { 'if-none-match': known, 'if-modified-since': since } = record.headers;
    // Like Tomcat's and Apache's, the 304 has no date.
    if (known ? known === tag : Date.parse(since) >= modified) return response.writeHead(304).end();
    const [, from, to] = (ranges && /^bytes=(\d+)-(\d*)$/.exec(record.headers.range ?? '')) || [];
    const [start, end] = [Number(from ?? 0), Math.min(to ? Number(to) + 1 : Infinity, content.length)];
    if (from && start >= content.length) return response.writeHead(416).end();
    response.writeHead(from ? 206 : 200, {
      ...(!chunked && { 'content-length': end - start }),
      ...(from && { 'content-range': `bytes ${start}-${end - 1}/${content.length}` }),
      ...(modified && { 'last-modified': new Date(modified).toUTCString() }),
      ...(tag && { etag: tag }),
      ...file.headers,
    });
    if (record.method === 'HEAD') return response.end();

    const write = async (a, b) => {
      record.sent += b - a;
      await new Promise((resolve) => response.write(content.subarray(a, b), resolve));
    };
    const stop = Math.min(end, holdAt > start ? holdAt : cutEvery ? start + cutEvery : end);
    const released = stop < end && !cutEvery ? once(this.releases, record.path) : ['cut'];
    await write(start, stop);
    if (stop === end) return response.end();
    if ((await released)[0] === 'cut') return response.socket.end();
    await write(stop, end);
    return response.end();
  }
}

let edition = 0;

/** Puts an index and a list of these packages on a parent. Returns their paths, in the order that a client reads them. */
export function publishLists(parent, layout: string, root: string, packages: Record<string, Buffer>) {
  const described = (describe) => Object.entries(packages).map(describe).join('\n');
  const put = (files) => Object.keys(files).filter((path) => parent.put(path, files[path]));
  if (layout === 'rpm') {
    const located = (name, content) =>
      `<checksum type="sha256">${digest(content)}</checksum><location href="${name}"/>`;
    const elements = described(([name, content]) => `<package>${located(name, content)}</package>`);
    const primary = gzipSync(`<metadata>${elements}</metadata>`);
    const data = `<data type="primary">${located('repodata/primary.xml.gz', primary)}</data>`;
    return put({
      [`${root}/repodata/repomd.xml`]: `<repomd><revision>${edition++}</revision>${data}</repomd>`,
      [`${root}/repodata/primary.xml.gz`]: primary,
    });
  }
  const list = gzipSync(
    described(([name, content]) => `Package: a\nFilename: ${name}\nSHA256: ${digest(content)}\n`),
  );
  const [folder, name] =
    layout === 'flat' ? [root, 'Packages.gz'] : [`${root}/dists/stable`, 'main/binary-amd64/Packages.gz'];
  return put({
    [`${folder}/Release`]: `Version: ${edition++}\nSHA256:\n ${digest(list)} ${list.length} ${name}\n`,
    [`${folder}/${name}`]: list,
  });
}
