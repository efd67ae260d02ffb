/** Builds the two images into archives that `beachhead image push` takes. They are cached by content. */
import { spawn } from 'node:child_process';
import { createWriteStream, existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, readdir, rename, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { NO_REGISTRY, type ImageRole } from '../../model/fleet/images';
import { VERSION } from '../../model/version';
import { sha256, sha256OfFile } from '../pki/digest';
import { cacheDirectory } from '../system/files';
import { IMAGE_CONTEXT } from '../system/installation';
import { endOf, runProgram } from '../system/programs';
import { say } from '../system/progress';
import { withBuilder, type Builder } from './image-builder';

export interface BuiltImage {
  role: ImageRole;
  tag: string;
  archive: string;
}

export async function ensureImages(): Promise<Record<ImageRole, BuiltImage>> {
  const node = await planImage('node');
  const proxy = await planImage('proxy');
  const missing = [node, proxy].filter(({ archive }) => !existsSync(archive));
  if (missing.length > 0) {
    await withBuilder(async (builder) => {
      say(`Building the ${missing.map(({ role }) => role).join(' and ')} image`);
      await Promise.all(missing.map((image) => build(image, builder)));
    });
  }
  return { node, proxy };
}

/**
 * Maps each name in an image's build context to its source file. Native addons depend on the architecture, so they come
 * from this machine's node_modules and are not shipped in our package.
 */
async function contextOf(role: ImageRole): Promise<Map<string, string>> {
  const built = (await readdir(IMAGE_CONTEXT, { recursive: true })).filter(
    (name) => name === 'Dockerfile' || (name.startsWith(role) && name.includes('.')),
  );
  const files = new Map(built.sort().map((name) => [name, join(IMAGE_CONTEXT, name)]));
  const bridge = join(
    'releases',
    `${process.arch === 'arm64' ? 'aarch64' : 'x86_64'}-unknown-linux-gnu`,
    'index.node',
  );
  files.set(bridge, join(dirname(require.resolve('@temporalio/core-bridge')), bridge));
  // Node-API binaries run on any later Node than the one that they were built with.
  const zeromq = `../build/linux/${process.arch}/node/glibc-127-Release/addon.node`;
  if (role === 'proxy') files.set('proxy/zeromq.node', join(dirname(require.resolve('zeromq')), zeromq));
  return files;
}

async function planImage(role: ImageRole): Promise<BuiltImage> {
  const digests = await Promise.all([...(await contextOf(role)).values()].map(sha256OfFile));
  const version = `${VERSION}-${sha256(digests.join()).slice(0, 12)}`;
  return {
    role,
    // Runtimes are told never to pull the proxy image. Swarm cannot be told so for the node image, which is therefore
    // named under a registry that does not exist.
    tag: `${role === 'node' ? NO_REGISTRY : 'localhost'}/beachhead-${role}:${version}`,
    archive: join(cacheDirectory(), 'images', role, `beachhead-${role}-${version}.tar.gz`),
  };
}

async function build({ role, tag, archive }: BuiltImage, { docker, options }: Builder): Promise<void> {
  const context = await mkdtemp(join(tmpdir(), 'beachhead-image-'));
  try {
    // The classic builder makes every stage before its target, so the proxy's needs the node's files too.
    for (const [name, path] of new Map([...(await contextOf('node')), ...(await contextOf(role))]))
      await cp(path, join(context, name));
    await runProgram([...docker, 'build', ...options, '--target', role, '--tag', tag, context]);
  } finally {
    await rm(context, { recursive: true });
  }
  await saveArchive(docker, [tag], archive);
}

/** Saves images to `archive`. Its folder is emptied first, so that old archives do not pile up. */
export async function saveArchive(
  [program = '', ...words]: string[],
  tags: string[],
  archive: string,
): Promise<void> {
  await rm(join(archive, '..'), { recursive: true, force: true });
  await mkdir(join(archive, '..'), { recursive: true });
  const save = spawn(program, [...words, 'save', ...tags], { stdio: ['ignore', 'pipe', 'inherit'] });
  const [how] = await Promise.all([
    endOf(save),
    pipeline(save.stdout, createGzip(), createWriteStream(`${archive}.part`)),
  ]);
  if (save.exitCode !== 0) throw new Error(`docker save ended with ${how}`);
  await rename(`${archive}.part`, archive);
}
