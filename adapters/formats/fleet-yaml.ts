import {
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  type Document,
  type YAMLMap,
} from 'yaml';
import { attempt } from '../../model/errors';
import { SECTIONS, type Finding, type Section } from '../../model/fleet/file/entries';
import { folded, type Written } from '../../model/fleet/file/spelling';
import { quoted } from '../../model/values/text';
import { asKubernetes, causeOf } from './yaml-file';

type Sections = Partial<Record<Section, Written[]>>;

/** Values stay text for the schema to read, or a node named 0042 would become the number 42. */
export function readYaml(written: string, findings: Finding[]): Sections {
  // Leading title lines are not YAML. They are blanked and not removed, so that errors give the right line numbers.
  const text = written.replace(/^(?:[^:{[\n]*\n)+/, (title) => title.replace(/./g, ''));
  const lineCounter = new LineCounter();
  const document = parseDocument(text, {
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    logLevel: 'error',
    lineCounter,
  });
  const lineOf = (node: unknown): number =>
    lineCounter.linePos(isNode(node) ? (node.range?.[0] ?? 0) : 0).line || 1;
  const fault = (node: unknown, message: string): [] => (findings.push({ line: lineOf(node), message }), []);
  for (const error of document.errors)
    findings.push({ line: error.linePos?.[0].line ?? 1, message: `is not valid YAML: ${causeOf(error)}` });
  if (document.errors.length > 0) return {};

  if (!isMap(document.contents) || document.contents.items.length === 0) {
    fault(
      document.contents,
      `the file must be YAML with ${SECTIONS.join(', ')} or some of those, or CSV with a column named fqdn`,
    );
    return {};
  }

  let typed: Document | undefined;
  /** kubeadm's documents need real numbers and booleans, so that part of the file is parsed again with types. */
  const withTypes = (value: unknown, path: unknown[]): unknown => {
    if (typeof value !== 'object' || value === null || !('kubeadm' in value)) return value;
    typed ??= parseDocument(text, { version: '1.1', customTags: asKubernetes, logLevel: 'error' });
    const found = typed.getIn([...path, 'kubeadm']);
    return { ...value, kubeadm: isNode(found) ? (found.toJS(typed) as unknown) : value.kubeadm };
  };

  const entryIn = (item: YAMLMap, path: unknown[]): Written | [] => {
    const values = attempt(() => item.toJS(document) as Record<string, unknown>);
    if (!values) return fault(item, 'an alias names no anchor, or is repeated too often');
    const fields = Object.entries(values).map(([name, value]) => {
      const pair = item.items.find(({ key }) => String(key) === name);
      // A key with no value leaves the setting as it is, whereas an explicit "null" removes the setting.
      const blank = isScalar(pair?.value) && pair.value.source === '' && pair.value.value === null;
      return {
        name,
        value: blank ? undefined : withTypes(value, [...path, name]),
        line: lineOf(pair?.key ?? item),
      };
    });
    return { line: lineOf(item), fields };
  };

  const sections: Sections = {};
  for (const { key, value } of document.contents.items) {
    const section = SECTIONS.find((each) => each === folded(String(key)));
    if (/^x-/i.test(String(key)) || (section && isScalar(value) && value.value === null)) continue;
    if (!section)
      fault(key, `there is no section ${quoted(String(key))}; the sections are ${SECTIONS.join(', ')}`);
    else if (sections[section]) fault(key, `${section}: is given twice`);
    else if (!isSeq(value)) fault(key, `${section}: must be a list, with "- " before each entry`);
    else {
      sections[section] = value.items.flatMap((item, index) => {
        if (isMap(item)) return entryIn(item, [String(key), index]);
        const bare = {
          name: section === 'proxies' ? 'fqdn' : 'name',
          value: isScalar(item) ? item.value : item,
          line: lineOf(item),
        };
        return { line: bare.line, fields: [bare] };
      });
    }
  }
  return sections;
}
