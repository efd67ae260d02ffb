/** Reads the files in which rpm and apt repositories list what they have. */
import { spawn } from 'node:child_process';
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import type { Checksum, ListedFile, ListedPackage } from '../../model/proxies/cache/listings';
import { endOf } from '../system/programs';
import { childOf, elementsIn, type XmlElement } from './xml';

export type { Checksum, ListedFile, ListedPackage };

/** The number of digits that each algorithm gives, the strongest first. */
const DIGITS = new Map(
  Object.entries({ sha512: 128, sha384: 96, sha256: 64, sha224: 56, sha1: 40, md5: 32 }),
);

const UNPACKERS: Partial<Record<string, string>> = {
  gz: 'gzip',
  xz: 'xz',
  lzma: 'xz',
  zst: 'zstd',
  bz2: 'bzip2',
  // zstd reads this format too.
  lz4: 'zstd',
};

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
    const file = fileIn(data, childOf(data, 'size')?.text);
    if (file.location !== '') files.set(data.attributes.type ?? '', file);
  }
  return files;
}

/** The texts under repomd.xml's `tags`. */
export async function repomdTags(source: AsyncIterable<Buffer>): Promise<string[]> {
  const texts: string[] = [];
  for await (const { children } of elementsIn(source, 'tags'))
    texts.push(...children.map(({ text }) => text));
  return texts;
}

export async function* rpmPackages(primary: AsyncIterable<Buffer>): AsyncGenerator<ListedPackage> {
  for await (const element of elementsIn(primary, 'package')) yield rpmPackageIn(element);
}

export function rpmPackageIn(element: XmlElement): ListedPackage {
  return {
    name: childOf(element, 'name')?.text ?? '',
    architecture: childOf(element, 'arch')?.text ?? '',
    version: rpmVersionIn(childOf(element, 'version')),
    ...fileIn(element, childOf(element, 'size')?.attributes.package),
  };
}

export function rpmVersionIn(element: XmlElement | undefined): string {
  const { epoch, ver = '', rel } = element?.attributes ?? {};
  return `${Number(epoch) || 0}:${ver}${rel ? `-${rel}` : ''}`;
}

function fileIn(element: XmlElement, size: string | undefined): ListedFile {
  const { href = '', 'xml:base': base } = childOf(element, 'location')?.attributes ?? {};
  return { location: href, base, size: Number(size) || 0, checksum: checksumIn(element) };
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

/** A field of a Release or an InRelease, or an empty text. */
export function releaseField(text: string, name: string): string {
  return new RegExp(`^${name}:(.*)`, 'im').exec(text)?.[1]?.trim() ?? '';
}

export async function* debianPackages(list: AsyncIterable<Buffer>): AsyncGenerator<ListedPackage> {
  for await (const stanza of debianStanzas(list)) yield debianPackageIn(stanza);
}

/** A package's fields, by their names in lower case. */
export type Stanza = Map<string, string>;

/** Only those that name a file. */
export async function* debianStanzas(list: AsyncIterable<Buffer>): AsyncGenerator<Stanza> {
  let stanza: Stanza = new Map();
  let name = '';
  for await (const line of createInterface({ input: Readable.from(list), crlfDelay: Infinity })) {
    if (line.trim() === '') {
      if (stanza.has('filename')) yield stanza;
      stanza = new Map();
    } else if (/^\s/.test(line)) stanza.set(name, `${stanza.get(name) ?? ''}${line}`.trim());
    else {
      const colon = line.indexOf(':');
      name = line.slice(0, Math.max(0, colon)).toLowerCase();
      stanza.set(name, line.slice(colon + 1).trim());
    }
  }
  if (stanza.has('filename')) yield stanza;
}

export function debianPackageIn(stanza: Stanza): ListedPackage {
  return {
    name: stanza.get('package') ?? '',
    architecture: stanza.get('architecture') ?? '',
    version: stanza.get('version') ?? '',
    location: stanza.get('filename') ?? '',
    size: Number(stanza.get('size')) || 0,
    checksum: strongest(['sha512', 'sha256', 'sha1', 'md5sum'].map((name) => stanza.get(name))),
  };
}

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
