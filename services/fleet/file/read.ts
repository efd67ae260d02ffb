import { findHeader, readCsv } from '../../../adapters/formats/fleet-csv';
import { checkEntries, checkLines } from '../../../adapters/formats/fleet-size';
import { readYaml, type Sections } from '../../../adapters/formats/fleet-yaml';
import { invalid, type BeachheadError } from '../../../model/errors';
import { SECTIONS, type Finding, type FleetFile, type Section } from '../../../model/fleet/file/entries';
import { readSection } from '../../../model/fleet/file/spelling';

const FINDINGS_SHOWN = 200;
const LONGEST_FINDING = 1000;
const ENTRIES_IN_A_PART = 50;

export interface Reading {
  /** The valid entries. */
  file: FleetFile;
  /** The first faults, and how many more there are. */
  findings: Finding[];
  omitted: number;
  /** The sections from which invalid entries are missing. */
  incomplete: Section[];
  /** A spreadsheet of proxies has no place to list nodes, so its rows stand for their nodes too. */
  impliesNodes: boolean;
}

/**
 * Reads YAML or CSV, which it tells apart by content. It returns the valid entries along with the findings, so that the
 * caller can check them further and report all faults at once.
 */
export function readFleetFile(written: string): Reading {
  if (written.startsWith('PK\u0003\u0004')) throw invalid('file: is a workbook. Save the sheet as CSV.');
  checkLines(written);
  const text = written
    .replace(/^\uFEFF/, '')
    .replace(/\r\n?/g, '\n')
    .replaceAll('\u00a0', ' ')
    .normalize();
  const findings: Finding[] = [];
  const header = findHeader(text);
  const all: Sections = header
    ? { [header.section]: readCsv(text, header, findings) }
    : readYaml(text, findings);

  checkEntries(Object.values(all).reduce((sum, { length }) => sum + length, 0));
  const file = {
    clusters: all.clusters && readSection('clusters', all.clusters, findings),
    nodes: all.nodes && readSection('nodes', all.nodes, findings),
    proxies: all.proxies && readSection('proxies', all.proxies, findings),
  };
  const incomplete = SECTIONS.filter((section) => file[section]?.length !== all[section]?.length);
  return { file, incomplete, impliesNodes: header?.section === 'proxies', ...firstOf(findings) };
}

export function refusalFor(all: Finding[], omittedBefore = 0): BeachheadError {
  const { findings, omitted } = firstOf(all);
  const more = omitted + omittedBefore;
  return invalid(
    [
      'The file has faults, so nothing was changed.',
      ...findings.map(({ line, message }) => `line ${line}: ${message}`),
      ...(more > 0 ? [`… and ${more} more`] : []),
    ].join('\n'),
  );
}

function firstOf(all: Finding[]): Pick<Reading, 'findings' | 'omitted'> {
  const findings = all
    .toSorted((a, b) => a.line - b.line)
    .slice(0, FINDINGS_SHOWN)
    .map(({ line, message }) => ({ line, message: message.slice(0, LONGEST_FINDING) }));
  return { findings, omitted: all.length - findings.length };
}

/** A reading as it passes between processes: some entries of a section, or all that is not an entry. */
export type Part = { section: Section; entries: unknown[] } | Omit<Reading, 'file'>;

export function* partsOf({ file, ...rest }: Reading): Generator<Part> {
  yield rest;
  for (const section of SECTIONS) {
    const entries = file[section];
    // An empty section has a part too, since it prunes everything of its kind.
    for (let from = 0; entries && (from === 0 || from < entries.length); from += ENTRIES_IN_A_PART)
      yield { section, entries: entries.slice(from, from + ENTRIES_IN_A_PART) };
  }
}

export function joinParts(parts: Part[]): Reading {
  const file: Partial<Record<Section, unknown[]>> = {};
  for (const part of parts) if ('section' in part) (file[part.section] ??= []).push(...part.entries);
  return { ...parts[0], file } as Reading;
}
