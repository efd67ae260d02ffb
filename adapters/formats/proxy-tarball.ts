import { posix } from 'node:path';
import { stringify } from 'yaml';
import type { z } from 'zod';
import { invalid } from '../../model/errors';
import { YAML_LIMITS } from '../../model/limits';
import {
  configYaml,
  DEFAULT_SSH_PORT,
  httpdYaml,
  sshYaml,
  type beachheadYaml,
  type GatewayAccess,
} from '../../model/proxies/files';
import { carriesSalt } from '../../model/proxies/record';
import type { ContainerSettings } from '../../model/proxies/setting-schemas';
import { furtherKeys } from '../../model/proxies/ssh-keys';
import type { Registration } from '../../model/proxies/uyuni';
import { endpointOf } from '../../model/values/addresses';
import type { KeyAndCertificate } from '../pki/authority';
import { sha256 } from '../pki/digest';
import { packTarball, unpackTarball, type PackedFile } from './archive';
import { encodeValue } from './xml-rpc';
import { parseYamlAs } from './yaml-file';

export interface TarballContents {
  fqdn: string;
  spec: ContainerSettings;
  serving: Partial<KeyAndCertificate> & { ca: string };
  parentCas: string;
  /** The HTTP proxy's URL, including its password. */
  httpProxy: string | undefined;
  registration: Registration | undefined;
  /** Public SSH keys of the proxy's parent and of the Uyuni server. */
  keysAbove: string[];
  gateway: GatewayAccess;
}

/** Uyuni's three files with Uyuni's keys, and a fourth for all that only our container reads. */
export function buildProxyTarball(contents: TarballContents): Promise<Buffer> {
  const { fqdn, spec, serving, registration, gateway } = contents;
  const parent = endpointOf(new URL(spec.server)).host;
  const ours: z.input<typeof beachheadYaml> = {
    format: 1,
    parent: { url: spec.server, ca_crt: contents.parentCas || undefined },
    // Defaults are left out, or a proxy's tarball would change, and its container be replaced, for no reason.
    ports: {
      http: spec.httpPort,
      https: spec.httpsPort,
      ssh: spec.sshPort === DEFAULT_SSH_PORT ? undefined : spec.sshPort,
    },
    http_proxy: contents.httpProxy,
    offline: spec.offline,
    salt: carriesSalt(spec),
    ssh: spec.ssh,
    ssh_keys: furtherKeys(contents.keysAbove, registration),
    allow_paths: spec.allowPaths.length > 0 ? spec.allowPaths : undefined,
    tftp: spec.tftp || undefined,
    uyuni: registration !== undefined,
    gateway,
  };
  return packTarball([
    yamlFile('config.yaml', 0o644, {
      server: parent,
      proxy_fqdn: fqdn,
      max_cache_size_mb: spec.maxCacheMb,
      email: spec.email ?? '',
      server_version: registration?.serverVersion ?? 'unknown',
      ca_crt: serving.ca,
      replace_fqdns: registration?.replaceFqdns ?? [parent],
    }),
    yamlFile('httpd.yaml', 0o600, {
      httpd: {
        system_id: registration?.systemId ?? mintedSystemId(gateway.identity),
        server_crt: serving.certificate,
        server_key: serving.key,
      },
    }),
    // Uyuni's tools insist on the file and its keys, even where they are empty.
    yamlFile('ssh.yaml', 0o600, {
      ssh: { server_ssh_key_pub: '', server_ssh_push: '', server_ssh_push_pub: '', ...registration?.ssh },
    }),
    yamlFile('beachhead.yaml', 0o600, ours),
  ]);
}

export interface UyuniTarball {
  config: z.output<typeof configYaml>;
  httpd: z.output<typeof httpdYaml>['httpd'];
  registration: Registration;
  /** The names of files that are none of Uyuni's three. */
  others: string[];
}

/** Reads a tarball that Uyuni made, or that somebody packed again from its folder. */
export async function readUyuniTarball(tarball: Buffer): Promise<UyuniTarball> {
  const files = new Map(
    (await unpackTarball(tarball)).map(({ name, content }) => [posix.basename(name), content]),
  );
  const read = <Schema extends z.ZodType>(name: string, schema: Schema): z.output<Schema> => {
    const content = files.get(name);
    if (content === undefined)
      throw invalid(`The tarball has no ${name}, so it is not a proxy's configuration.`);
    files.delete(name);
    return parseYamlAs(schema, Buffer.from(content), name, YAML_LIMITS.tarball);
  };
  const config = read('config.yaml', configYaml);
  const { httpd } = read('httpd.yaml', httpdYaml);
  if (httpd.system_id === undefined)
    throw invalid(
      'httpd.yaml has no system_id. Use the tarball as Uyuni made it, not the folder that mgrpxy keeps.',
    );
  const registration = {
    systemId: httpd.system_id,
    serverVersion: config.server_version,
    replaceFqdns: config.replace_fqdns ?? undefined,
    ssh: files.has('ssh.yaml') ? read('ssh.yaml', sshYaml).ssh : undefined,
  };
  // tar on macOS adds a hidden "._NAME" file for each file.
  return { config, httpd, registration, others: [...files.keys()].filter((name) => !name.startsWith('.')) };
}

function yamlFile(name: string, mode: number, document: object): PackedFile {
  // Uyuni's readers follow YAML 1.1, where more plain words mean booleans and numbers.
  return { name, mode, content: stringify(document, { compat: 'yaml-1.1', lineWidth: 0 }) };
}

/** Has the form of an Uyuni system id, so that readers parse it. No Uyuni server will accept its checksum. */
function mintedSystemId(identity: string): string {
  const fields = {
    system_id: `ID-${parseInt(sha256(identity).slice(0, 7), 16) + 1e9}`,
    os_release: '(unknown)',
    operating_system: '(unknown)',
    architecture: 'x86_64-redhat-linux',
    username: 'beachhead',
    type: 'REAL',
  };
  const struct = encodeValue({ ...fields, fields: Object.keys(fields), checksum: sha256(identity) });
  return `<?xml version="1.0"?>\n<params><param>${struct}</param></params>\n`;
}
