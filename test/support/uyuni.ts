import { execFileSync } from 'node:child_process';
import { randomBytes, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { packTarball } from '../../adapters/formats/archive';
import { scratch } from './shell';

const escape = (text: string) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
const unescape = (text: string) => text.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code));

/** Uyuni puts OpenSSL's description of a certificate before it. */
const described = (pem: string) =>
  `Certificate:\n    Data:\n        Subject: ${new X509Certificate(pem).subject}\n${pem}`;

export function sshPair() {
  const file = join(scratch(), 'key');
  execFileSync('ssh-keygen', ['-q', '-t', 'rsa', '-b', '2048', '-N', '', '-f', file]);
  return { file, key: readFileSync(file, 'utf8'), pub: readFileSync(`${file}.pub`, 'utf8') };
}

/** A stand-in for the calls of Uyuni that Beachhead makes. It shares no code with Beachhead's XML-RPC. */
export class UyuniApi {
  readonly login = { user: 'admin', password: 'p<a>ss & "wörd"' };
  readonly sessions = new Set<string>();
  /** By name. */
  readonly systems = new Map();
  readonly proxyTokens = new Set<string>();
  readonly calls: string[] = [];

  private ownPair;

  constructor(private readonly hostname: string) {}

  /** The pair with which the server logs in to proxies and clients. */
  get sshPair() {
    return (this.ownPair ??= sshPair());
  }

  async answer(endpoint: string, xml: string) {
    const method = /<methodName>(.*?)</.exec(xml)![1];
    const parameters = [...xml.matchAll(/<param>([^]*?)<\/param>/g)].map(([, value]) => {
      const scalars = [...value.matchAll(/<(string|int)>([^<]*)</g)].map(([, type, text]) =>
        type === 'int' ? Number(text) : unescape(text),
      );
      return value.includes('<array>') ? scalars : scalars[0];
    });
    this.calls.push(method);
    let body: string;
    try {
      const result = await this.dispatch(`${endpoint} ${method} ${parameters.length}`, parameters);
      const value = Buffer.isBuffer(result)
        ? `<base64>${result.toString('base64')}</base64>`
        : escape(result);
      body = `<params><param><value>${value}</value></param></params>`;
    } catch (error) {
      const reason = `<member><name>faultString</name><value>${escape(error.message)}</value></member>`;
      body = `<fault><value><struct><member><name>faultCode</name><value><i4>-1</i4></value></member>${reason}</struct></value></fault>`;
    }
    return `<?xml version="1.0" encoding="UTF-8"?><methodResponse>${body}</methodResponse>`;
  }

  /** Names the install host as Uyuni does: the first proxy whose token came with the request. */
  autoinstall({ headers, url }, response) {
    const tokens = headers['x-rhn-proxy-auth']?.split(',') ?? [];
    const expired = tokens.find((token) => !this.proxyTokens.has(token.replace(/:[^:]*$/, '')));
    if (expired) {
      const error = {
        'x-rhn-proxy-auth-error': '1004:expired',
        'x-rhn-proxy-auth-origin': expired.split(':').at(-1),
      };
      return response.writeHead(401, error).end();
    }
    return response.end(
      `${url} from ${tokens[0]?.split(':').at(-1) ?? this.hostname} for ${headers['x-forwarded-for']}`,
    );
  }

  /** What `proxy.containerConfig` gives. */
  containerConfig(name, server, maxCache, email, root?, intermediates = [], certificate?, key?) {
    if (server !== this.hostname && !this.systems.has(server))
      throw new Error(`Could not find proxy ${server}`);
    const id = 1000010000 + this.systems.size;
    const systemId =
      this.systems.get(name)?.systemId ??
      `<?xml version="1.0"?>\n<params><param><value><struct><member><name>system_id</name><value><string>ID-${id}</string></value></member>` +
        `<member><name>checksum</name><value><string>${randomBytes(32).toString('hex')}</string></value></member></struct></value></param></params>`;
    // Each call makes a new pair, and names the parent's newest.
    const [ssh, ofParent] = [sshPair(), this.systems.get(server)?.ssh ?? this.sshPair];
    this.systems.set(name, { id, systemId, server, maxCache, email, certificate, ssh });
    const file = (name, mode, document) => ({ name, mode, content: stringify(document) });
    const config = {
      server,
      proxy_fqdn: name,
      max_cache_size_mb: maxCache,
      email,
      server_version: '2026.04',
    };
    const chain = certificate && [certificate, ...intermediates].map(described).join('');
    return packTarball([
      file('config.yaml', 0o644, { ...config, ca_crt: root, replace_fqdns: [this.hostname] }),
      file('httpd.yaml', 0o600, { httpd: { system_id: systemId, server_crt: chain, server_key: key } }),
      file('ssh.yaml', 0o600, {
        ssh: { server_ssh_key_pub: ofParent.pub, server_ssh_push: ssh.key, server_ssh_push_pub: ssh.pub },
      }),
    ]);
  }

  private dispatch(signature: string, [first, ...rest]) {
    switch (signature) {
      case '/rpc/api auth.login 2': {
        if (first !== this.login.user || rest[0] !== this.login.password)
          throw new Error('Either the password or username is incorrect.');
        const session = `7x${randomBytes(32).toString('hex')}`;
        this.sessions.add(session);
        return session;
      }
      case '/rpc/api auth.logout 1':
        return String(Number(this.sessions.delete(first)));
      case '/rpc/api proxy.containerConfig 6':
      case '/rpc/api proxy.containerConfig 10': {
        const [name, sshPort, ...others] = rest;
        if (!this.sessions.has(first) || typeof sshPort !== 'number')
          throw new Error('Could not find session');
        const tarball = this.containerConfig(name, ...(others as [string, number, string]));
        this.systems.get(name).sshPort = sshPort;
        return tarball;
      }
      case '/XMLRPC proxy.login 1': {
        const system = [...this.systems.values()].find(({ systemId }) => systemId === first);
        if (!system) throw new Error('Invalid System Credentials.');
        const token = `${system.id}::${Date.now() / 1000}:21600.0:${randomBytes(16).toString('base64')}`;
        this.proxyTokens.add(token);
        return token;
      }
      default:
        throw new Error(`Could not find method: ${signature}`);
    }
  }
}
