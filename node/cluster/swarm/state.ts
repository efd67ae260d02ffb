import { X509Certificate } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { z } from 'zod';
import { visitTar } from '../../../adapters/formats/archive';
import { progressIn, progressOver, SWARM_SEGMENT } from '../../../adapters/formats/raft-log';
import { runProgram } from '../../../adapters/system/programs';
import type { MemberRole } from '../../../model/clusters/record';
import type { Progress } from '../../../model/clusters/reports';
import { attempt } from '../../../model/errors';
import { joinHostPort, splitHostPort } from '../../../model/values/addresses';
import type { HelperContainers } from '../../containers/helper-containers';
import { hostAddresses } from '../../host/addresses';
import { withFolder } from '../folders';
import { readdress } from './readdress';

/** Leaves out `worker`, the node's own list of tasks, and *.tmp, which are preallocated log segments not yet in use. */
const PACK = `
  mkdir -p "\${0%/*}"
  tar -czf "$0.part" -C /swarm --exclude ./worker --exclude '*.tmp' --warning no-file-changed . || [ $? = 1 ]
  chmod 600 "$0.part"
  sync "$0.part"
  mv "$0.part" "$0"`;

const UNPACK = 'find /swarm -mindepth 1 -delete; tar -xzf "$0" -C /swarm';

const REPLACE = 'find /swarm -mindepth 1 -delete; cp -a "$0/." /swarm';

const CERTIFICATE = 'certificates/swarm-node.crt';

const startOptions = z
  .object({
    LocalAddr: z.string(),
    ListenAddr: z.string(),
    AdvertiseAddr: z.string(),
    DataPathAddr: z.string(),
  })
  .partial();

export interface StoredIdentity {
  clusterId: string;
  id: string;
  role: MemberRole;
}

/**
 * The engine's swarm directory. A node's identity can be read here when the API cannot tell it for lack of a leader.
 */
export class SwarmState {
  constructor(
    private readonly helpers: HelperContainers,
    private readonly folder: string,
  ) {}

  async identity(): Promise<StoredIdentity | undefined> {
    const [certificate] = await this.helpers.read(this.folder, [CERTIFICATE]);
    return certificate && identityIn(certificate);
  }

  /** The addresses with which the node was started. */
  async addresses(): Promise<z.output<typeof startOptions>> {
    const [file] = await this.helpers.read(this.folder, ['docker-state.json']);
    return attempt(() => startOptions.parse(JSON.parse(String(file)))) ?? {};
  }

  /** The log is append-only, so a copy that is taken during writes is as usable as what a power cut would leave. */
  async pack(path: string): Promise<void> {
    await this.helpers.run(
      "archive the swarm's state",
      ['sh', '-ec', PACK, path],
      [`${this.folder}:/swarm:ro`],
    );
  }

  async unpack(path: string): Promise<void> {
    await this.helpers.run(
      "put the swarm's state in place",
      ['sh', '-ec', UNPACK, path],
      [`${this.folder}:/swarm`],
    );
  }

  async replaceWith(copy: string): Promise<void> {
    await this.helpers.run(
      "put the swarm's state in place",
      ['sh', '-ec', REPLACE, copy],
      [`${this.folder}:/swarm`],
    );
  }
}

/** Runs `use` with a temporary folder that holds the archive's state, with its manager at `address`. */
export function withReaddressed(
  archive: string,
  address: string,
  use: (copy: string) => Promise<void>,
): Promise<void> {
  return withFolder(`${archive}.readdressed`, async (copy) => {
    await runProgram(['tar', '-xzf', archive, '-C', copy]);
    await readdress(copy, identityIn(await readFile(join(copy, CERTIFICATE)))?.id ?? '', address);
    await use(copy);
  });
}

/** The options with which the node was started, at `address` if that is given. */
export function optionsForForcing(
  started: z.output<typeof startOptions>,
  address: string | undefined,
): object {
  const { ListenAddr = '0.0.0.0:2377', AdvertiseAddr, LocalAddr, DataPathAddr } = started;
  if (address === undefined)
    return { ForceNewCluster: true, ListenAddr, AdvertiseAddr: AdvertiseAddr || LocalAddr, DataPathAddr };
  const at = (host: string, like: string): string => joinHostPort({ host, port: splitHostPort(like).port });
  return {
    ForceNewCluster: true,
    ListenAddr: at(address.includes(':') ? '::' : '0.0.0.0', ListenAddr),
    AdvertiseAddr: at(address, AdvertiseAddr || ListenAddr),
    DataPathAddr: hostAddresses().find((each) => each === DataPathAddr),
  };
}

export async function readArchive(path: string): Promise<{ identity?: StoredIdentity; progress?: Progress }> {
  let identity: StoredIdentity | undefined;
  const segments: [name: string, progress: Progress][] = [];
  const inflated = pipeline(createReadStream(path), createGunzip({ chunkSize: 1 << 20 }), () => undefined);
  await visitTar(inflated, async ({ name, read }) => {
    if (name === `./${CERTIFICATE}`) identity = identityIn(await read());
    if (SWARM_SEGMENT.test(name)) segments.push([name, progressIn(await read())]);
  });
  return { identity, progress: progressOver(segments) };
}

function identityIn(certificate: Buffer): StoredIdentity | undefined {
  const subject = attempt(() => new X509Certificate(certificate).subject) ?? '';
  const [clusterId, unit, id] = ['O', 'OU', 'CN'].map(
    (field) => new RegExp(`^${field}=(.+)$`, 'm').exec(subject)?.[1],
  );
  return clusterId && id
    ? { clusterId, id, role: unit === 'swarm-manager' ? 'manager' : 'agent' }
    : undefined;
}
