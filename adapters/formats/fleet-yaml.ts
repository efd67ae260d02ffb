import { isMap, isNode, isScalar, isSeq, type Document, type YAMLMap } from 'yaml';
import { attempt } from '../../model/errors';
import { SECTIONS, type Finding, type Section } from '../../model/fleet/file/entries';
import { folded, type Written } from '../../model/fleet/file/spelling';
import { YAML_LIMITS } from '../../model/limits';
import { quoted } from '../../model/values/text';
import { BoundedYaml } from './bounded-yaml';
import { checkYamlSize } from './fleet-size';
import { AS_KUBERNETES, AS_TEXT } from './yaml-file';

export type Sections = Partial<Record<Section, Written[]>>;

export function readYaml(written: string, findings: Finding[]): Sections {
  checkYamlSize(written);
  const yaml = new BoundedYaml(withoutTitle(written), 'file', YAML_LIMITS.fleetFile);
  const document = yaml.document({ ...AS_TEXT, merge: true });
  const lineOf = (node: unknown): number => yaml.lineAt(isNode(node) ? (node.range?.[0] ?? 0) : 0);
  const fault = (node: unknown, message: string): [] => (findings.push({ line: lineOf(node), message }), []);
  for (const error of document.errors)
    findings.push({ line: yaml.lineAt(error.pos[0]), message: `is not valid YAML: ${yaml.describe(error)}` });
  if (document.errors.length > 0) return {};

  if (!isMap(document.contents) || document.contents.items.length === 0) {
    fault(
      document.contents,
      `the file must be YAML with ${SECTIONS.join(', ')} or some of those, or CSV with a column named fqdn or node`,
    );
    return {};
  }

  let typed: Document | undefined;
  /** kubeadm's documents need real numbers and booleans, so an entry that has them is read again with types. */
  const withTypes = (value: unknown, path: unknown[], field: string): unknown => {
    if (typeof value !== 'object' || value === null || !('kubeadm' in value)) return value;
    const again = (typed ??= yaml.document(AS_KUBERNETES));
    const item = again.getIn(path);
    const entry = attempt(() => (item as YAMLMap).toJS(again) as Partial<Record<string, typeof value>>);
    return { ...value, kubeadm: entry?.[field]?.kubeadm ?? value.kubeadm };
  };

  const entryIn = (item: YAMLMap, path: unknown[]): Written | [] => {
    const values = attempt(() => item.toJS(document) as Record<string, unknown>);
    if (!values) return fault(item, '"<<" must be given a mapping, or a list of them');
    const pairs = new Map(item.items.map((pair) => [String(pair.key), pair]));
    const fields = Object.entries(values).map(([name, value]) => {
      const pair = pairs.get(name);
      // A key with no value leaves the setting as it is, whereas an explicit "null" removes the setting.
      const blank = isScalar(pair?.value) && pair.value.source === '' && pair.value.value === null;
      return {
        name,
        value: blank ? undefined : withTypes(value, path, name),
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

/** Leading title lines are not YAML. They are blanked and not removed, so that errors give the right line numbers. */
function withoutTitle(text: string): string {
  const start = text.lastIndexOf('\n', text.search(/[:{[]|$/)) + 1;
  return text.slice(0, start).replace(/[^\n]+/g, '') + text.slice(start);
}
