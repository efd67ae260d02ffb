/** What `beachhead image push` has to build. */
import { invalid } from '../errors';
import { quoted } from '../values/text';
import type { ImageView } from '../views';
import { ARCHITECTURES, type Architecture, type ImageRole } from './images';

export interface PushRequest {
  /** Platforms to have beside those that the server has already. */
  architectures: Architecture[];
  rebuild: boolean;
}

export interface ImageBuild {
  role: ImageRole;
  architecture: Architecture;
  tag: string;
}

interface Sources extends Pick<ImageBuild, 'role' | 'tag'> {
  /** This machine's architecture. */
  native: Architecture;
  /** The time of the last rebuild, which sets its images' tag apart. */
  rebuilt: string;
}

const SPELLINGS: Record<Architecture, string[]> = {
  amd64: ['amd64', 'x86_64'],
  arm64: ['arm64', 'arm64/v8', 'aarch64'],
};

export function architectureOf(platform: string): Architecture {
  const name = platform
    .trim()
    .toLowerCase()
    .replace(/^linux\//, '');
  const found = ARCHITECTURES.find((each) => SPELLINGS[each].includes(name));
  if (found) return found;
  throw invalid(`platform: ${quoted(platform)} is not supported; give linux/amd64 or linux/arm64`);
}

/** A new image is built for every platform that the server has, so that no node is left without one. */
export function planPush(
  { architectures, rebuild }: PushRequest,
  { role, tag, native, rebuilt }: Sources,
  images: ImageView[],
): ImageBuild[] {
  const held = images.find((each) => each.role === role && each.source === 'store');
  const stored = ARCHITECTURES.filter((each) => held?.platforms?.includes(`linux/${each}`));
  const named = [...new Set([...stored, ...architectures])];
  const wanted = named.length > 0 ? named : [native];
  // A rebuild of these same sources must not be replaced by an image with older packages.
  if (!rebuild && held?.reference.startsWith(tag))
    return wanted
      .filter((architecture) => !stored.includes(architecture))
      .map((architecture) => ({ role, architecture, tag: held.reference }));
  return wanted.map((architecture) => ({ role, architecture, tag: rebuild ? `${tag}.${rebuilt}` : tag }));
}

/** Warns of the platforms that a push of archives has left without an image. */
export function droppedPlatforms(before: ImageView[], after: ImageView[]): string[] {
  return after.flatMap(({ role, reference, platforms = [] }) =>
    (before.find((each) => each.role === role)?.platforms ?? [])
      .filter((platform) => !platforms.includes(platform))
      .map(
        (platform) =>
          `Nodes on ${platform} get no ${role} image until you push ${reference} for that platform too.`,
      ),
  );
}
