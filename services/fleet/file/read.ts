import { findHeader, readCsv } from '../../../adapters/formats/fleet-csv';
import { readYaml } from '../../../adapters/formats/fleet-yaml';
import { invalid, type BeachheadError } from '../../../model/errors';
import type { Finding, FleetFile, Section } from '../../../model/fleet/file/entries';
import { readSection } from '../../../model/fleet/file/spelling';
import { MAX_FLEET_ENTRIES } from '../../../model/limits';

const FINDINGS_SHOWN = 200;

/**
 * Reads YAML or CSV, which it tells apart by content. It returns the valid entries along with the findings, so that the
 * caller can check them further and report all faults at once.
 */
export function readFleetFile(written: string): {
  file: FleetFile;
  findings: Finding[];
  isWhole: (section: Section) => boolean;
} {
  const text = written
    .replace(/^\uFEFF/, '')
    .replace(/\r\n?/g, '\n')
    .replaceAll('\u00a0', ' ');
  if (text.startsWith('PK\u0003\u0004')) throw invalid('file: is a workbook. Save the sheet as CSV.');
  const findings: Finding[] = [];
  const header = findHeader(text);
  const { clusters, nodes, proxies } = header
    ? { clusters: undefined, nodes: undefined, proxies: readCsv(text, header, findings) }
    : readYaml(text, findings);

  const count = [clusters, nodes, proxies].reduce((sum, section) => sum + (section?.length ?? 0), 0);
  if (count > MAX_FLEET_ENTRIES)
    throw invalid(`file: has ${count} entries, and the limit is ${MAX_FLEET_ENTRIES}`);
  const file = {
    clusters: clusters && readSection('clusters', clusters, findings),
    nodes: nodes && readSection('nodes', nodes, findings),
    proxies: proxies && readSection('proxies', proxies, findings),
  };
  const all = { clusters, nodes, proxies };
  return { file, findings, isWhole: (section) => file[section]?.length === all[section]?.length };
}

export function refusalFor(findings: Finding[]): BeachheadError {
  const lines = findings
    .toSorted((a, b) => a.line - b.line)
    .map(({ line, message }) => `line ${line}: ${message}`);
  const rest = lines.length > FINDINGS_SHOWN ? [`… and ${lines.length - FINDINGS_SHOWN} more`] : [];
  return invalid(
    ['The file has faults, so nothing was changed.', ...lines.slice(0, FINDINGS_SHOWN), ...rest].join('\n'),
  );
}
