/** Reads packages with their dependencies and module streams, as needed to tell which of them clients would install. */
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { parse } from 'yaml';
import { z } from 'zod';
import type { Candidate, Comparison, Relation } from '../../model/proxies/cache/listings';
import { avoiding } from '../../model/proxies/cache/package-choice';
import { debianPackageIn, debianStanzas, rpmPackageIn, rpmVersionIn } from './package-lists';
import { childOf, elementsIn, type XmlElement } from './xml';

/** In the spellings of primary.xml, of rpm's rich dependencies and of dpkg. */
const COMPARISONS = new Map<string | undefined, Comparison>([
  ['LT', '<'],
  ['LE', '<='],
  ['EQ', '='],
  ['GE', '>='],
  ['GT', '>'],
  ['<<', '<'],
  ['>>', '>'],
  ...(['<', '<=', '=', '>=', '>'] as const).map((sign) => [sign, sign] as const),
]);

const RICH_TERM = /([^\s()]+(?:\([^\s()]*\))*)(?:\s+([<>=]+)\s+([^\s()]+))?/g;
const RICH_OPERATOR = /^(and|or|if|unless|else|with|without)$/;
const DEBIAN_TERM = /([^\s,|(:]+)(?::[\w-]+)?\s*(?:\(\s*([<>=]+)\s*([^\s)]+)\s*\))?/g;

/**
 * Keeps memory low for a whole distribution. It makes equal relations one object, and copies each text that it keeps,
 * since a piece of a string holds on to the whole chunk that it was cut from.
 */
export class CandidateReader {
  private readonly relations = new Map<string, Relation>();

  /** `streams` is what `moduleStreams` gives. */
  async *rpm(primary: AsyncIterable<Buffer>, streams?: Map<string, string[]>): AsyncGenerator<Candidate> {
    for await (const element of elementsIn(primary, 'package')) {
      const listed = rpmPackageIn(element);
      const format = childOf(element, 'format');
      const entries = (name: string): Relation[] => childOf(format, name)?.children.map(relationIn) ?? [];
      const files = format?.children.filter(({ name }) => name === 'file') ?? [];
      const required = entries('requires');
      const loose = [...required.filter(isRich), ...entries('recommends')];
      yield {
        ...structuredClone({ ...listed, vendor: childOf(format, 'vendor')?.text }),
        streams: streams?.get(`${listed.name}-${listed.version}.${listed.architecture}`),
        provides: this.shared([...entries('provides'), ...files.map(({ text }) => ({ name: text }))]),
        requires: this.shared(required.filter((each) => !isRich(each))),
        wishes: this.shared([...loose.flatMap(partsOf), ...entries('conflicts').flatMap(avoiding)]),
      };
    }
  }

  async *debian(list: AsyncIterable<Buffer>): AsyncGenerator<Candidate> {
    for await (const stanza of debianStanzas(list)) {
      const terms = (...fields: string[]): Relation[] =>
        this.shared(fields.flatMap((field) => termsIn(stanza.get(field) ?? '', DEBIAN_TERM)));
      yield {
        ...structuredClone(debianPackageIn(stanza)),
        provides: terms('provides'),
        requires: terms('pre-depends', 'depends'),
        wishes: terms('recommends'),
      };
    }
  }

  private shared(relations: Relation[]): Relation[] {
    return relations.map((relation) => {
      const key = JSON.stringify(relation);
      const known = this.relations.get(key) ?? (JSON.parse(key) as Relation);
      this.relations.set(key, known);
      return known;
    });
  }
}

function relationOf(name: string, sign: string | undefined, version: string): Relation {
  const comparison = COMPARISONS.get(sign);
  return comparison ? { name, comparison, version } : { name };
}

function relationIn(entry: XmlElement): Relation {
  return relationOf(entry.attributes.name ?? '', entry.attributes.flags, rpmVersionIn(entry));
}

function termsIn(text: string, term: RegExp): Relation[] {
  return [...text.matchAll(term)].map(([, name = '', sign, version = '']) => relationOf(name, sign, version));
}

/** Such as "(a >= 1 with a < 2)". */
function isRich({ name }: Relation): boolean {
  return name.startsWith('(');
}

function partsOf(relation: Relation): Relation[] {
  if (!isRich(relation)) return [relation];
  return termsIn(relation.name, RICH_TERM).filter(({ name }) => !RICH_OPERATOR.test(name));
}

const moduleBuild = z.object({
  document: z.literal('modulemd'),
  data: z.object({
    name: z.string(),
    stream: z.string(),
    dependencies: z.array(z.object({ requires: z.unknown().optional() })).catch([]),
    artifacts: z.object({ rpms: z.array(z.string()) }),
  }),
});

/**
 * Reads modules.yaml, and gives the streams of each NAME-EPOCH:VERSION-RELEASE.ARCH. A stream is built once for each
 * stream of the modules that it requires, and a client sees only one of those builds, so each counts as a stream.
 */
export async function moduleStreams(modules: AsyncIterable<Buffer>): Promise<Map<string, string[]>> {
  const streams = new Map<string, string[]>();
  for await (const text of yamlDocuments(modules)) {
    // With any other schema, the stream 1.10 would be the number 1.1.
    const build = moduleBuild.safeParse(
      parse(text, { schema: 'failsafe', uniqueKeys: false, logLevel: 'error' }),
    );
    if (!build.success) continue;
    const { name, stream, dependencies, artifacts } = build.data.data;
    const key = JSON.stringify([name, stream, dependencies]);
    for (const rpm of artifacts.rpms) streams.set(rpm, [...new Set(streams.get(rpm)).add(key)]);
  }
  return streams;
}

/** One at a time, since the parser needs a hundred times a text's size. */
async function* yamlDocuments(source: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let lines: string[] = [];
  for await (const line of createInterface({ input: Readable.from(source), crlfDelay: Infinity })) {
    if (/^(---|\.\.\.)(\s|$)/.test(line)) {
      yield lines.join('\n');
      lines = [];
    } else lines.push(line);
  }
  yield lines.join('\n');
}
