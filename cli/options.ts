/** Options that several commands have, and the reading of the files that they name. */
import type { Command } from 'commander';
import { stat } from 'node:fs/promises';
import { invalid } from '../model/errors';
import { MAX_BYTES } from '../model/limits';
import { decodeText } from '../model/values/decoding';
import { formatBytes } from '../model/values/text';

export const HTTP_PROXY = [
  '--http-proxy <url>',
  'a plain HTTP proxy to go through, as http://[USER[:PASSWORD]@]HOST:PORT',
] as const;
export const HTTP_PROXY_SECRET = [
  '--http-proxy-secret <name>',
  "the stored secret with the HTTP proxy's password",
] as const;

export function collect(value: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), value];
}

export const LABEL = [
  '--label <name=value>',
  'a label for selectors; NAME- takes one away; may be repeated',
  collect,
] as const;

export function labelsIn(given: string[] | undefined): Record<string, string | null> | undefined {
  const read = (text: string): [string, string | null] => {
    const [, name, value] = /^\s*([^=]+?)\s*(?:=(.*)|-\s*)$/.exec(text) ?? [];
    if (name !== undefined) return [name, value ?? null];
    throw invalid(`label: ${JSON.stringify(text)} must be NAME=VALUE, or NAME- to take one away`);
  };
  return given && Object.fromEntries(given.flatMap((each) => each.split(',')).map(read));
}

/** What `--unset` can take away, each with the API's fields that do it. */
export type Unsettable = Partial<Record<string, object>>;

export const LINK_LIMITS: Unsettable = { bandwidth: { bandwidth: null }, window: { window: null } };

export function unsetOption(known: Unsettable): [flags: string, help: string, parse: typeof collect] {
  return ['--unset <setting>', `take one away: ${Object.keys(known).join(', ')}`, collect];
}

export function unsetFields(known: Unsettable, given: string[] = []): object {
  const fields = {};
  for (const typed of given) {
    const name = typed.trim().toLowerCase().replace(/^--/, '');
    if (!Object.hasOwn(known, name))
      throw invalid(`unset: ${JSON.stringify(typed)} must be one of ${Object.keys(known).join(', ')}`);
    Object.assign(fields, known[name]);
  }
  return fields;
}

export interface KeyOptions {
  cert?: string;
  key?: string;
  ca?: string[];
  passwordFile?: string;
  passwordSecret?: string;
}

export function withKeyOptions(command: Command, whose: string): Command {
  return command
    .option('--cert <file>', `${whose} certificate: PEM, DER, PKCS #7 or PKCS #12`)
    .option('--key <file>', 'its private key, unless that is in the same file')
    .option('--ca <file>', 'its intermediates and root, in any order; may be repeated', collect)
    .option('--password-file <file>', "a file with the key's password, or - for standard input")
    .option('--password-secret <name>', "the stored secret with the key's password");
}

/** The API's fields for those options. */
export async function keyFields({
  cert,
  key,
  ca,
  passwordFile,
  passwordSecret,
}: KeyOptions): Promise<object> {
  const { asText } = await import('../adapters/pki/user-supplied.js');
  const read = async (field: string, path: string): Promise<string> =>
    asText(await readLimited(field, path, MAX_BYTES.certificateFile));
  const password = passwordFile && (await readText('password', passwordFile, MAX_BYTES.secret));
  return {
    certificate: cert && (await read('certificate', cert)),
    key: key && (await read('key', key)),
    ca: ca && (await Promise.all(ca.map((path) => read('ca', path)))),
    password: password?.split('\n')[0],
    passwordSecret,
  };
}

export async function readCaFile(field: string, path: string): Promise<string> {
  const { readCaBundle } = await import('../adapters/pki/user-supplied.js');
  return readCaBundle(field, await readLimited(field, path, MAX_BYTES.caBundle));
}

export async function readLimited(field: string, path: string, limit: number): Promise<Buffer> {
  if (path === '-')
    return (await import('../adapters/system/streams.js')).readCapped(process.stdin, limit, field);
  if (((await stat(path).catch(() => undefined))?.size ?? 0) > limit)
    throw invalid(`${field}: ${path} is larger than the limit of ${formatBytes(limit)}`);
  return (await import('../adapters/system/files.js')).readNamedFile(field, path);
}

export async function readText(field: string, path: string, limit: number): Promise<string> {
  return decodeText(await readLimited(field, path, limit), field);
}

export const SINCE = [
  '--since <time>',
  'only from then on: how long ago, such as 7d; or a date or a time in UTC',
] as const;
export const UNTIL = ['--until <time>', 'only up to then; a date includes that day'] as const;
