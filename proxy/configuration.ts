import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { z } from 'zod';
import { unlessMissing } from '../adapters/files';
import { parseYaml } from '../adapters/yaml-file';
import { BeachheadError, messageOf } from '../model/errors';
import { parseInput } from '../model/parse';
import { beachheadYaml, configYaml, httpdYaml } from '../model/proxy-files';

export interface ProxyConfiguration {
  fqdn: string;
  parent: URL;
  /** CAs to trust for the parent, beside the system's. */
  parentCas: string[];
  maxCacheMb: number;
  ports: { http: number; https: number };
  certificate: string;
  key: string;
}

/** The mounted directory is all the configuration that there is. Our own file may be absent from it. */
export async function readConfiguration(directory: string): Promise<ProxyConfiguration> {
  const [config, httpd, ours] = await Promise.all([
    readDocument(directory, 'config.yaml', configYaml),
    readDocument(directory, 'httpd.yaml', httpdYaml),
    readDocument(directory, 'beachhead.yaml', beachheadYaml),
  ]);
  if (!config || !httpd) {
    throw new BeachheadError(
      'Misconfigured',
      `${directory} has no ${config ? 'httpd' : 'config'}.yaml. Unpack the proxy's tarball, and mount that folder there.`,
    );
  }
  return {
    fqdn: config.proxy_fqdn,
    parent: new URL(ours?.parent.url ?? config.server),
    parentCas: [config.ca_crt, ours?.parent.ca_crt].filter((pem) => pem !== undefined),
    maxCacheMb: config.max_cache_size_mb,
    ports: ours?.ports ?? { http: 80, https: 443 },
    certificate: httpd.httpd.server_crt,
    key: httpd.httpd.server_key,
  };
}

async function readDocument<Schema extends z.ZodType>(
  directory: string,
  name: string,
  schema: Schema,
): Promise<z.output<Schema> | undefined> {
  const path = join(directory, name);
  const bytes = await unlessMissing(readFile(path));
  if (!bytes) return undefined;
  const document = parseYaml(bytes, path);
  try {
    return parseInput(schema, document, 'file');
  } catch (error) {
    throw new BeachheadError('Misconfigured', `${path}: ${messageOf(error)}`);
  }
}
