/** The files that go into the two images, and the name that follows from their content. */
import { readdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { ARCHITECTURES, NO_REGISTRY, type Architecture, type ImageRole } from '../../model/fleet/images';
import { VERSION } from '../../model/version';
import { sha256, sha256OfFile } from '../pki/digest';
import { IMAGE_CONTEXT } from '../system/installation';

const ADDON_FOLDERS = {
  amd64: { temporal: 'x86_64-unknown-linux-gnu', zeromq: 'x64' },
  arm64: { temporal: 'aarch64-unknown-linux-gnu', zeromq: 'arm64' },
};

/** Maps each name in an image's build context to its source file. Native addons come from their npm packages. */
export async function contextOf(role: ImageRole, architecture: Architecture): Promise<Map<string, string>> {
  const built = (await readdir(IMAGE_CONTEXT, { recursive: true })).filter(
    (name) => name === 'Dockerfile' || (name.startsWith(role) && name.includes('.')),
  );
  const files = new Map(built.sort().map((name) => [name, join(IMAGE_CONTEXT, name)]));
  const folders = ADDON_FOLDERS[architecture];
  const bridge = join('releases', folders.temporal, 'index.node');
  files.set(bridge, join(dirname(require.resolve('@temporalio/core-bridge')), bridge));
  // Node-API binaries run on any later Node than the one that they were built with.
  const zeromq = `../build/linux/${folders.zeromq}/node/glibc-127-Release/addon.node`;
  if (role === 'proxy') files.set('proxy/zeromq.node', join(dirname(require.resolve('zeromq')), zeromq));
  return files;
}

/** The tag covers the files of every platform, so it is the same on all of them. */
export async function tagOf(role: ImageRole): Promise<string> {
  const contexts = await Promise.all(ARCHITECTURES.map((architecture) => contextOf(role, architecture)));
  const digests = await Promise.all(
    [...new Set(contexts.flatMap((each) => [...each.values()]))].map(sha256OfFile),
  );
  // Runtimes are told never to pull the proxy image. Swarm cannot be told so for the node image, which is therefore
  // named under a registry that does not exist.
  const registry = role === 'node' ? NO_REGISTRY : 'localhost';
  return `${registry}/beachhead-${role}:${VERSION}-${sha256(digests.join()).slice(0, 12)}`;
}
