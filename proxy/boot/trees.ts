import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { rm } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { z } from 'zod';
import { unpackManifest } from '../../adapters/boot/manifests';
import { sha256 } from '../../adapters/pki/digest';
import { runProgram } from '../../adapters/system/programs';
import type { Redirection } from '../../model/boot/redirection';
import { rewrite } from '../../model/boot/rewriting';
import { droppedBy, type BootFile, type Manifest } from '../../model/boot/tree';
import { sha256Hex } from '../../model/certificates/identity';
import { attempt, hasCode } from '../../model/errors';
import { MINUTE } from '../../model/values/quantities';
import { Pool } from './pool';

/** How long removed files stay available. A machine that has read the old menu must still find the kernel it names. */
const LINGER_FOR = 10 * MINUTE;

const treeState = z.object({
  format: z.literal(1),
  snapshot: sha256Hex,
  files: z.int(),
  builtAt: z.number(),
  /** A digest of the names that were replaced, and of those that replaced them. */
  names: z.string(),
  /** Files that only an earlier tree had, each with the time at which it is deleted. */
  lingering: z.array(z.tuple([z.string(), z.number()])),
});
export type TreeState = z.output<typeof treeState>;

/**
 * Each version of the tree is a folder of hard links into the pool, and `current` is a symlink to one version. Inside a
 * version, `tree` equals the snapshot, and `served` also has the files that were recently removed. A switch does not
 * disturb a TFTP transfer, which keeps its file open.
 */
export class Trees {
  readonly pool: Pool;
  private readonly current: string;

  constructor(private readonly folder: string) {
    this.pool = new Pool(join(folder, 'files'));
    this.current = join(folder, 'current');
  }

  /** Gives nothing if there is no tree yet, or if it is damaged and must be built again. */
  state(): TreeState | undefined {
    return attempt(() =>
      treeState.parse(JSON.parse(fs.readFileSync(join(this.current, 'state.json'), 'utf8'))),
    );
  }

  manifestBlob(): Buffer | undefined {
    return attempt(() => fs.readFileSync(join(this.current, 'manifest')));
  }

  /** The pool must have all of the tree's files. */
  async switchTo(blob: Buffer, tree: Manifest, redirection: Redirection, now: number): Promise<void> {
    const version = join(this.folder, 'trees', randomUUID());
    const exact = join(version, 'tree');
    await build(exact, tree, (file, path) => {
      const source = this.pool.pathOf(file.digest);
      // Latin-1 gives every byte back as it was.
      const text = file.configuration && fs.readFileSync(source, 'latin1');
      const rewritten = text && rewrite(text, redirection);
      if (rewritten === undefined || rewritten === text) link(source, path);
      else fs.writeFileSync(path, rewritten, 'latin1');
    });

    const served = join(version, 'served');
    const lingering = this.lingeringAfter(tree, now);
    if (lingering.length === 0) fs.symlinkSync('tree', served);
    else {
      await build(served, tree, (file, path) => {
        link(join(exact, file.path), path);
      });
      for (const [path] of lingering) {
        fs.mkdirSync(dirname(join(served, path)), { recursive: true });
        link(join(this.current, 'served', path), join(served, path));
      }
    }

    const state: TreeState = {
      format: 1,
      snapshot: sha256(blob),
      files: tree.files.length,
      builtAt: now,
      names: digestOf(redirection),
      lingering,
    };
    fs.writeFileSync(join(version, 'manifest'), blob);
    fs.writeFileSync(join(version, 'state.json'), JSON.stringify(state));
    fs.symlinkSync(relative(this.folder, version), join(version, 'next'));
    // Without this, a power cut could leave the new tree in place with holes in its files.
    await runProgram(['sync', '--file-system', version]);
    fs.renameSync(join(version, 'next'), this.current);
  }

  /** Removes the other trees, whole or not, and the files that only they had. */
  async clearUp({ files }: Manifest): Promise<void> {
    const trees = join(this.folder, 'trees');
    const current = join(this.folder, fs.readlinkSync(this.current));
    for (const name of fs.readdirSync(trees))
      if (join(trees, name) !== current) await rm(join(trees, name), { recursive: true });
    this.pool.keepOnly(new Set(files.map(({ digest }) => digest)));
  }

  dropExpired(now: number): void {
    for (const [path, until] of this.state()?.lingering ?? [])
      if (until <= now) fs.rmSync(join(this.current, 'served', path), { force: true });
  }

  private lingeringAfter(tree: Manifest, now: number): TreeState['lingering'] {
    const blob = this.manifestBlob();
    const earlier = blob && attempt(() => unpackManifest(blob));
    const times = new Map(this.state()?.lingering.filter(([, until]) => until > now));
    for (const { path } of earlier ? [...earlier.files, ...earlier.links] : [])
      times.set(path, now + LINGER_FOR);

    const there = (path: string): unknown => attempt(() => fs.lstatSync(join(this.current, 'served', path)));
    return droppedBy(tree, [...times.keys()])
      .filter(there)
      .map((path) => [path, times.get(path) ?? now]);
  }
}

export function digestOf(redirection: Redirection): string {
  return sha256(JSON.stringify(redirection));
}

async function build(
  root: string,
  tree: Manifest,
  place: (file: BootFile, path: string) => void,
): Promise<void> {
  const parents = [...tree.files, ...tree.links].map(({ path }) => dirname(path));
  for (const folder of new Set(['', ...parents, ...tree.emptyFolders]))
    fs.mkdirSync(join(root, folder), { recursive: true });

  for (const [index, file] of tree.files.entries()) {
    place(file, join(root, file.path));
    // Yield now and then, so that the worker's heartbeats are sent.
    if (index % 500 === 499) await setImmediate();
  }
  for (const { path, target } of tree.links)
    fs.symlinkSync(relative(dirname(join(root, path)), join(root, target)) || '.', join(root, path));
}

/**
 * Falls back to a copy. A file system may lack hard links, or allow too few for a file that thousands of hosts share.
 */
function link(source: string, path: string): void {
  try {
    fs.linkSync(source, path);
  } catch (error) {
    if (!hasCode(error, 'EMLINK', 'EPERM', 'ENOTSUP')) throw error;
    fs.copyFileSync(source, path);
  }
}
