/** `npm run release -- REGISTRY[/PATH]`: publishes both images under this version, and prints the settings that name them. */
import { stringify } from 'yaml';
import { ensureImages } from '../../adapters/engine/image-build';
import { runProgram } from '../../adapters/system/programs';
import { say } from '../../adapters/system/progress';
import { messageOf } from '../../model/errors';
import { VERSION } from '../../model/version';
import { runToExit } from '../../workers/entry';

const docker = (...words: string[]): Promise<string> => runProgram(['docker', ...words]);
const idOf = (image: string): Promise<string> => docker('image', 'inspect', '--format', '{{.Id}}', image);

/** Only a registry's own "not found" says that a version is free. */
function isPublished(image: string): Promise<boolean> {
  return docker('pull', image).then(
    () => true,
    (error: unknown) => {
      if (/manifest unknown|not found|name unknown/i.test(messageOf(error))) return false;
      throw error;
    },
  );
}

runToExit(async () => {
  const registry = process.argv[2]?.replace(/\/+$/, '') ?? '';
  // A first part with no dot or port would be taken for an account on Docker's own registry.
  if (!/^(localhost|[\w-]+[.:][\w.:-]+)(\/[a-z\d][\w./-]*)?$/.test(registry))
    throw new Error(
      'Name a registry that docker is signed in to, as in "npm run release -- registry.example.com/ops".',
    );

  const images = Object.values(await ensureImages()).map((image) => ({
    ...image,
    name: `${registry}/beachhead-${image.role}`,
  }));
  for (const { archive, tag, name } of images) {
    await docker('load', '--input', archive);
    if ((await isPublished(`${name}:${VERSION}`)) && (await idOf(`${name}:${VERSION}`)) !== (await idOf(tag)))
      throw new Error(
        `${name}:${VERSION} is published, and is another image. Raise the version in package.json and model/version.ts.`,
      );
  }

  const pinned: Record<string, string> = {};
  for (const { role, tag, name } of images) {
    say(`Publishing ${name}:${VERSION}`);
    await docker('tag', tag, `${name}:${VERSION}`);
    const [, digest = ''] = /digest: (sha256:\w+)/.exec(await docker('push', `${name}:${VERSION}`)) ?? [];
    pinned[role] = `${name}:${VERSION}@${digest}`;
  }
  process.stdout.write(stringify({ images: pinned }));
});
