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
import { configurationFolderIn, EXPORTED_SECRETS } from '../../model/proxies/stock-proxy';
import type { Registration } from '../../model/proxies/uyuni';
import { endpointOf } from '../../model/values/addresses';
import { decodeText } from '../../model/values/decoding';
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
  /** USER:PASSWORD, by the registry's name. */
  registryLogins?: Record<string, string>;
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
    registries: spec.registries.length > 0 ? spec.registries : undefined,
    registry_logins: contents.registryLogins,
    tftp: spec.tftp || undefined,
    tftp_from: spec.tftp && spec.tftpFrom === 'parent' ? 'parent' : undefined,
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
  /** Whether its files are in a folder, which those of Uyuni's own tarball are not. */
  isFolder: boolean;
  /** The names of the files that were not read. */
  others: string[];
}

/** Reads a tarball that Uyuni made, or one of mgrpxy's folder. Podman's secrets override the YAML, as under mgrpxy. */
export async function readUyuniTarball(tarball: Buffer): Promise<UyuniTarball> {
  const files = new Map((await unpackTarball(tarball)).map(({ name, content }) => [name, content]));
  const folder = configurationFolderIn([...files.keys()]);
  const take = (path: string): Buffer | undefined => {
    const content = files.get(path);
    files.delete(path);
    return content === undefined ? undefined : Buffer.from(content);
  };
  const read = <Schema extends z.ZodType>(name: string, schema: Schema): z.output<Schema> => {
    const content = take(folder + name);
    if (!content) throw invalid(`The tarball has no ${name}, so it is not a proxy's configuration.`);
    return parseYamlAs(schema, content, name, YAML_LIMITS.tarball);
  };
  const secret = (name: keyof typeof EXPORTED_SECRETS): string | undefined => {
    const content = take(EXPORTED_SECRETS[name]);
    return content && decodeText(content, EXPORTED_SECRETS[name]).trim();
  };
  const config = read('config.yaml', configYaml);
  const { httpd } = read('httpd.yaml', httpdYaml);
  config.ca_crt = secret('ca') ?? config.ca_crt;
  httpd.server_crt = secret('certificate') ?? httpd.server_crt;
  httpd.server_key = secret('key') ?? httpd.server_key;
  const systemId = secret('systemId') ?? httpd.system_id;
  if (systemId === undefined)
    throw invalid(
      "httpd.yaml has no system_id. Import from the proxy's host, as ssh://HOST, or use Uyuni's tarball.",
    );
  const registration = {
    systemId,
    serverVersion: config.server_version,
    replaceFqdns: config.replace_fqdns ?? undefined,
    ssh: files.has(`${folder}ssh.yaml`) ? read('ssh.yaml', sshYaml).ssh : undefined,
  };
  const others = [...files.keys()]
    // tar on macOS adds a hidden "._NAME" file for each file.
    .filter((path) => !posix.basename(path).startsWith('.'))
    .map((path) => (path.startsWith(folder) ? path.slice(folder.length) : path));
  return { config, httpd, registration, isFolder: folder !== '', others };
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
