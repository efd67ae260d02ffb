import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packTar } from '../../adapters/formats/archive';
import { sha256 } from '../../adapters/pki/digest';
import { scratch } from './shell';

/** What "docker save" writes for an image of ours that has these layers. */
export async function imageArchive(
  role: string,
  version: string,
  architecture: string,
  layers: (string | Buffer)[],
) {
  const config = {
    architecture,
    os: 'linux',
    config: { Labels: { 'io.beachhead.image': role }, Cmd: ['true'] },
    rootfs: { type: 'layers', diff_ids: layers.map((layer) => `sha256:${sha256(layer)}`) },
  };
  const Layers = layers.map((_, index) => `layer-${index}`);
  const files = {
    'manifest.json': JSON.stringify([
      { Config: 'config.json', RepoTags: [`localhost/beachhead-${role}:${version}`], Layers },
    ]),
    'config.json': JSON.stringify(config),
    ...Object.fromEntries(Layers.map((name, index) => [name, layers[index]])),
  };
  const path = join(scratch(), 'image.tar');
  writeFileSync(
    path,
    await packTar(Object.entries(files).map(([name, content]) => ({ name, content, mode: 0o644 }))),
  );
  return path;
}
