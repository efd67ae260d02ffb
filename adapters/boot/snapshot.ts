import { readFile } from 'node:fs/promises';
import { hostname, networkInterfaces } from 'node:os';
import { parse } from 'yaml';
import { checkWhole, type Assurances, type Manifest } from '../../model/boot/tree';
import { attempt, BeachheadError, hasCode, invalid, messageOf } from '../../model/errors';
import { MAX_SERVER_NAMES } from '../../model/limits';
import { hostName, isLoopback } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';
import { sha256 } from '../pki/digest';
import { pause } from '../system/waiting';
import { packManifest } from './manifests';
import { Packer, type BlobStore } from './packer';
import { Scan } from './scan';

const COBBLER_SETTINGS = '/etc/cobbler/settings.yaml';

/** A tree that changed more recently than this may be between two steps of a sync. */
const QUIET_FOR = 2 * SECOND;
const TRIES = 3;

export interface SnapshotRequest extends Assurances {
  tree: string;
  allow: string[];
}

export interface Snapshot {
  snapshot: string;
  uploadedBytes: number;
  warnings: string[];
}

/** Uploads a consistent snapshot of a tree. If the tree changes while it is read, it is read again. */
export async function takeSnapshot(
  request: SnapshotRequest,
  store: BlobStore,
  published: Manifest | undefined,
): Promise<Snapshot> {
  let uploadedBytes = 0;
  for (let tries = 0; tries < TRIES; tries++) {
    const packer = new Packer(store, published);
    const unchanged = await readIfUnchanged(request, packer, published);
    uploadedBytes += packer.uploadedBytes;
    if (!unchanged) continue;

    const { warnings, ...tree } = unchanged;
    const blob = packManifest({ format: 1, serverNames: await namesOfThisMachine(), ...tree });
    const snapshot = sha256(blob);
    if (store.held.has(snapshot)) return { snapshot, uploadedBytes, warnings };
    await store.put(snapshot, blob);
    return { snapshot, uploadedBytes: uploadedBytes + blob.length, warnings };
  }
  throw new BeachheadError(
    'HalfBuilt',
    `${request.tree} keeps changing, so nothing was published. Let "cobbler sync" finish, and try again.`,
  );
}

async function readIfUnchanged(
  request: SnapshotRequest,
  packer: Packer,
  published: Manifest | undefined,
): Promise<(Omit<Manifest, 'format' | 'serverNames'> & { warnings: string[] }) | undefined> {
  try {
    const scan = new Scan(request.tree, request.allow);
    checkScan(scan, published, request);
    const files = await packer.pack(scan);
    if (!request.trigger)
      await pause(Math.max(0, Math.min(scan.changedAt + QUIET_FOR - Date.now(), QUIET_FOR)));
    const { links, emptyFolders, warnings } = scan;
    return scan.sameAs(new Scan(request.tree, request.allow))
      ? { files, links, emptyFolders, warnings }
      : undefined;
  } catch (error) {
    if (hasCode(error, 'EACCES'))
      throw invalid(`tree: ${messageOf(error)}. Run this as a user who can read it all.`);
    if (hasCode(error, 'ENOENT', 'ENOTDIR', 'EISDIR', 'ELOOP')) return undefined;
    throw error;
  }
}

/** Adds the scan's warnings to a `HalfBuilt` error, since files that were left out may be its cause. */
function checkScan(scan: Scan, published: Manifest | undefined, request: Assurances): void {
  try {
    checkWhole(scan, published, request);
  } catch (error) {
    if (!hasCode(error, 'HalfBuilt')) throw error;
    throw new BeachheadError('HalfBuilt', [messageOf(error), ...scan.warnings.slice(0, 10)].join('\n'));
  }
}

/** The names and addresses by which Cobbler may refer to this machine in boot configurations. */
async function namesOfThisMachine(): Promise<string[]> {
  const text = await readFile(COBBLER_SETTINGS, 'utf8').catch(() => '');
  const cobbler = attempt(() => parse(text) as Record<string, unknown> | null);
  const addresses = Object.values(networkInterfaces())
    .flatMap((each) => each ?? [])
    .filter(({ address }) => !address.startsWith('fe80:'))
    .slice(0, MAX_SERVER_NAMES);
  const names = [
    cobbler?.server,
    cobbler?.next_server_v4,
    cobbler?.next_server_v6,
    hostname(),
    ...addresses.map(({ address }) => address),
  ];
  const valid = names.flatMap((name) => hostName.safeParse(name).data ?? []);
  return [...new Set(valid)].filter((name) => !isLoopback(name)).sort();
}
