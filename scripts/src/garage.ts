/** A one-node Garage, which is the real S3 server of the lab and the tests. */
import { spawn, type ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { openSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { freePort } from '../../adapters/system/ports';
import { runProgram } from '../../adapters/system/programs';
import { pollFor } from '../../adapters/system/waiting';
import { MINUTE } from '../../model/values/quantities';
import { garageProgram } from './tools';

const BUCKET = 'beachhead';
const REGION = 'lab';

/** Writes its configuration into a folder, and returns the file. */
export async function configureGarage(folder: string, s3Address: string, rpcPort: number): Promise<string> {
  const settings = {
    metadata_dir: join(folder, 'meta'),
    data_dir: join(folder, 'data'),
    replication_factor: 1,
    compression_level: 'none',
    rpc_bind_addr: `127.0.0.1:${rpcPort}`,
    rpc_public_addr: `127.0.0.1:${rpcPort}`,
    rpc_secret: randomBytes(32).toString('hex'),
    's3_api.s3_region': REGION,
    's3_api.api_bind_addr': s3Address,
  };
  const file = join(folder, 'garage.toml');
  await mkdir(folder, { recursive: true });
  const lines = Object.entries(settings).map(([name, value]) => `${name} = ${JSON.stringify(value)}\n`);
  await writeFile(file, lines, { mode: 0o600 });
  return file;
}

/** Makes a bucket and a key in a Garage that is starting. Returns the server's settings for them. */
export async function createBucket(
  folder: string,
  endpoint: string,
  garage: (...words: string[]) => Promise<string>,
): Promise<Record<string, string>> {
  await pollFor(() => garage('status').catch(() => undefined), 100, AbortSignal.timeout(MINUTE));
  const [node = ''] = (await garage('node', 'id', '--quiet')).split('@');
  await garage('layout', 'assign', '--zone', REGION, '--capacity', '10G', node);
  await garage('layout', 'apply', '--version', '1');
  await garage('bucket', 'create', BUCKET);
  const key = await garage('key', 'create', BUCKET);
  await garage('bucket', 'allow', '--read', '--write', BUCKET, '--key', BUCKET);

  const field = (name: string): string => new RegExp(`${name}:\\s*(\\S+)`).exec(key)?.[1] ?? '';
  const secretAccessKeyFile = join(folder, 'secret-key');
  await writeFile(secretAccessKeyFile, field('Secret key'), { mode: 0o600 });
  return { bucket: BUCKET, region: REGION, endpoint, accessKeyId: field('Key ID'), secretAccessKeyFile };
}

/** Starts Garage on loopback, with its log in `<folder>.log`. `adopt` gets the process at once, to end it later. */
export async function startLocalGarage(
  folder: string,
  adopt: (child: ChildProcess) => void,
): Promise<Record<string, string>> {
  const program = await garageProgram();
  const address = `127.0.0.1:${await freePort()}`;
  const options = ['--config', await configureGarage(folder, address, await freePort())];
  const log = openSync(`${folder}.log`, 'w');
  adopt(spawn(program, [...options, 'server'], { stdio: ['ignore', log, log] }));
  return createBucket(folder, `http://${address}`, (...words) => runProgram([program, ...options, ...words]));
}
