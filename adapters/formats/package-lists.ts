/** Reads the files in which rpm and apt repositories list what they have. */
import { spawn } from 'node:child_process';
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { endOf } from '../system/programs';
import { childOf, elementsIn, type XmlElement } from './xml';

export interface Checksum {
  /** As `createHash` takes it. */
  algorithm: string;
  /** In lower case. */
  hex: string;
}

export interface ListedFile {
  /** Relative to the repository. */
  location: string;
  size: number;
  /** The strongest that is stated. */
  checksum?: Checksum;
}

export interface ListedPackage extends ListedFile {
  name: string;
  architecture: string;
  version: string;
}

/** The number of digits that each algorithm gives, the strongest first. */
const DIGITS = new Map(
  Object.entries({ sha512: 128, sha384: 96, sha256: 64, sha224: 56, sha1: 40, md5: 32 }),
);

const UNPACKERS: Partial<Record<string, string>> = { gz: 'gzip', xz: 'xz', zst: 'zstd', bz2: 'bzip2' };

/** Streams a file's content, unpacked as the ending of `name` says. */
export async function* unpacked(path: string, name: string): AsyncGenerator<Buffer> {
  const program = UNPACKERS[name.slice(name.lastIndexOf('.') + 1)];
  if (program === undefined) {
    yield* createReadStream(path);
    return;
  }
  const child = spawn(program, ['-dc'], { stdio: ['pipe', 'pipe', 'ignore'] });
  const ended = endOf(child);
  const source = createReadStream(path).on('error', () => child.kill());
  source.pipe(child.stdin.on('error', () => undefined));
  try {
    yield* child.stdout;
    const how = await ended;
    if (child.exitCode !== 0) throw new Error(`${program} cannot unpack it (${how})`);
  } finally {
    source.destroy();
    child.kill();
  }
}

/** The files that repomd.xml names, by their type. */
export async function repomdFiles(source: AsyncIterable<Buffer>): Promise<Map<string, ListedFile>> {
  const files = new Map<string, ListedFile>();
  for await (const data of elementsIn(source, 'data')) {
    const location = childOf(data, 'location')?.attributes.href;
    const size = Number(childOf(data, 'size')?.text) || 0;
    if (location !== undefined)
      files.set(data.attributes.type ?? '', { location, size, checksum: checksumIn(data) });
  }
  return files;
}

export async function* rpmPackages(primary: AsyncIterable<Buffer>): AsyncGenerator<ListedPackage> {
  for await (const element of elementsIn(primary, 'package')) {
    const { epoch, ver = '', rel = '' } = childOf(element, 'version')?.attributes ?? {};
    yield {
      name: childOf(element, 'name')?.text ?? '',
      architecture: childOf(element, 'arch')?.text ?? '',
      version: `${Number(epoch) || 0}:${ver}-${rel}`,
      location: childOf(element, 'location')?.attributes.href ?? '',
      size: Number(childOf(element, 'size')?.attributes.package) || 0,
      checksum: checksumIn(element),
    };
  }
}

/** The files that a Release or an InRelease names. */
export function releaseFiles(text: string): ListedFile[] {
  const files = new Map<string, ListedFile>();
  const lines = text.matchAll(/^[ \t]+([\da-f]{32,})[ \t]+(\d+)[ \t]+(\S+)[ \t]*$/gim);
  for (const [, hex, size, location = ''] of lines) {
    const checksum = strongest([hex, files.get(location)?.checksum?.hex]);
    files.set(location, { location, size: Number(size), checksum });
  }
  return [...files.values()];
}

export async function* debianPackages(list: AsyncIterable<Buffer>): AsyncGenerator<ListedPackage> {
  let fields = new Map<string, string>();
  const finished = (): ListedPackage[] => {
    const [name = '', architecture = '', version = '', location, size, ...digests] = FIELDS.map((each) =>
      fields.get(each),
    );
    fields = new Map();
    if (location === undefined) return [];
    return [{ name, architecture, version, location, size: Number(size) || 0, checksum: strongest(digests) }];
  };
  for await (const line of createInterface({ input: Readable.from(list), crlfDelay: Infinity })) {
    const [, name, value = ''] = /^(\w+):\s*(.*?)\s*$/.exec(line) ?? [];
    if (name !== undefined) fields.set(name.toLowerCase(), value);
    else if (line.trim() === '') yield* finished();
  }
  yield* finished();
}

const FIELDS = [
  'package',
  'architecture',
  'version',
  'filename',
  'size',
  'sha512',
  'sha256',
  'sha1',
  'md5sum',
];

function checksumIn(element: XmlElement): Checksum | undefined {
  const checksum = childOf(element, 'checksum');
  const found = strongest([checksum?.text.trim()]);
  const stated = checksum?.attributes.type?.toLowerCase();
  return found?.algorithm === (stated === 'sha' ? 'sha1' : stated) ? found : undefined;
}

/** A digest's length tells its algorithm. */
function strongest(digests: (string | undefined)[]): Checksum | undefined {
  for (const [algorithm, digits] of DIGITS) {
    const hex = digests.find((each) => each?.length === digits && /^[\da-f]+$/i.test(each));
    if (hex !== undefined) return { algorithm, hex: hex.toLowerCase() };
  }
  return undefined;
}
