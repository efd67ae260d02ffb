import { stringify } from 'yaml';
import type { z } from 'zod';
import { endpointOf } from '../model/addresses';
import type { ProxySpec } from '../model/proxy';
import type { beachheadYaml } from '../model/proxy-files';
import { packTarball, type PackedFile } from './archive';
import { sha256 } from './digest';
import type { KeyAndCertificate } from './pki/authority';

export interface TarballContents {
  fqdn: string;
  spec: ProxySpec;
  serving: KeyAndCertificate & { ca: string };
  gateway: z.output<typeof beachheadYaml>['gateway'];
}

/** Uyuni's three files with Uyuni's keys, and a fourth for all that only our container reads. */
export function buildProxyTarball({ fqdn, spec, serving, gateway }: TarballContents): Promise<Buffer> {
  const parent = endpointOf(new URL(spec.server)).host;
  const ours: z.output<typeof beachheadYaml> = {
    format: 1,
    parent: { url: spec.server, ca_crt: spec.serverCa },
    ports: { http: spec.httpPort, https: spec.httpsPort },
    gateway,
  };
  return packTarball([
    yamlFile('config.yaml', 0o644, {
      server: parent,
      proxy_fqdn: fqdn,
      max_cache_size_mb: spec.maxCacheMb,
      email: spec.email ?? '',
      server_version: 'unknown',
      ca_crt: serving.ca,
      replace_fqdns: [parent],
    }),
    yamlFile('httpd.yaml', 0o600, {
      httpd: {
        system_id: systemId(gateway.identity),
        server_crt: serving.certificate,
        server_key: serving.key,
      },
    }),
    // We do not carry Salt SSH, so there are no keys to give. Uyuni's tools insist on the file.
    yamlFile('ssh.yaml', 0o600, {
      ssh: { server_ssh_key_pub: '', server_ssh_push: '', server_ssh_push_pub: '' },
    }),
    yamlFile('beachhead.yaml', 0o600, ours),
  ]);
}

function yamlFile(name: string, mode: number, document: object): PackedFile {
  // Uyuni's readers follow YAML 1.1, where more plain words mean booleans and numbers.
  return { name, mode, content: stringify(document, { compat: 'yaml-1.1', lineWidth: 0 }) };
}

/** Has the form of an Uyuni system id, so that readers parse it. No Uyuni server will accept its checksum. */
function systemId(identity: string): string {
  const fields = {
    system_id: `ID-${parseInt(sha256(identity).slice(0, 7), 16) + 1e9}`,
    os_release: '(unknown)',
    operating_system: '(unknown)',
    architecture: 'x86_64-redhat-linux',
    username: 'beachhead',
    type: 'REAL',
  };
  const text = (value: string): string => `<value><string>${value}</string></value>`;
  const member = (name: string, value: string): string => `<member><name>${name}</name>${value}</member>`;
  return [
    '<?xml version="1.0"?>',
    '<params><param><value><struct>',
    ...Object.entries(fields).map(([name, value]) => member(name, text(value))),
    member('fields', `<value><array><data>${Object.keys(fields).map(text).join('')}</data></array></value>`),
    member('checksum', text(sha256(identity))),
    '</struct></value></param></params>\n',
  ].join('\n');
}
