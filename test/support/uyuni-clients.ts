import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { parse } from 'yaml';
import { unpackTarball } from '../../adapters/formats/archive';
import { outcomeOf, succeeded } from './shell';

const PYTHON_CALL = `
import base64, json, sys, xmlrpc.client as rpc
url, method, arguments = json.load(sys.stdin)
try:
    result = getattr(rpc.ServerProxy(url), method)(*arguments)
    print(json.dumps({'file': base64.b64encode(result.data).decode()} if isinstance(result, rpc.Binary) else {'result': result}))
except rpc.Fault as fault:
    print(json.dumps({'fault': fault.faultString}))
`;

/** One call by Python's `xmlrpc.client`, which is all that spacecmd uses to reach a server. */
export async function pythonCall(url: string, caFile: string, method: string, ...words: unknown[]) {
  const input = JSON.stringify([url, method, words]);
  const env = { PATH: process.env.PATH, SSL_CERT_FILE: caFile };
  const { file, ...reply } = JSON.parse(
    succeeded(await outcomeOf(['python3', '-c', PYTHON_CALL], { input, env })),
  );
  return file === undefined ? reply : { result: Buffer.from(file, 'base64') };
}

/** A stand-in for mgrctl. It sends the same headers, and is as strict about the cookie and the tarball's bytes. */
export class Mgrctl {
  cookie: string | undefined;

  constructor(
    private readonly url: string,
    private readonly ca: string,
  ) {}

  async send(method: string, path: string, body?: string, more = {}) {
    const type = 'application/json; charset=utf-8';
    const headers = {
      'content-type': type,
      'content-length': Buffer.byteLength(body ?? ''),
      accept: type,
      ...(this.cookie && { cookie: this.cookie }),
      ...more,
    };
    const response = await new Promise((resolve, reject) =>
      request(this.url + path, { method, headers, ca: this.ca, agent: false }, resolve)
        .on('error', reject)
        .end(body),
    );
    return { status: response.statusCode, headers: response.headers, text: await text(response) };
  }

  async call(method: 'GET' | 'POST', path: string, fields: object | null = null) {
    const body = method === 'POST' ? JSON.stringify(fields) : undefined;
    const { status, headers, text } = await this.send(method, `/rhn/manager/api/${path}`, body);
    const [cookie] = headers['set-cookie'] ?? [];
    if (/^pxt-session-cookie=.*Max-Age=[1-9]/.test(cookie)) this.cookie = cookie.split(';')[0];
    return { status, ...JSON.parse(text) };
  }

  login(password: string) {
    return this.call('POST', 'auth/login', { login: 'admin', password });
  }

  async createConfig(fields: object) {
    const { result: namespaces } = await this.call('GET', 'access/listNamespaces');
    expect(namespaces.map(({ namespace }) => namespace)).toContain('api.proxy.container_config');
    const { result, ...reply } = await this.call('POST', 'proxy/containerConfig', fields);
    expect(reply).toEqual({ status: 200, success: true });
    expect(result.filter((byte) => !Number.isInteger(byte) || byte < -128 || byte > 127)).toEqual([]);
    return Buffer.from(result);
  }
}

export async function filesIn(tarball: Buffer) {
  const [config, { httpd }, { ssh }, ours] = (await unpackTarball(tarball)).map(({ content }) =>
    parse(String(content)),
  );
  return { config, httpd, ssh, ours };
}
