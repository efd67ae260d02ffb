import { parseAllDocuments } from 'yaml';
import { configurationFile, type ClusterConfiguration } from '../../model/clusters/configuration';
import { invalid } from '../../model/errors';
import { decodeText } from '../../model/values/decoding';
import { asKubernetes, notYaml, parseFrom, parseYaml } from './yaml-file';

const OUR_KIND = 'BeachheadConfiguration';

/** Reads `--config`: our settings, or kubeadm's documents, or both in one file. */
export function readClusterFile(bytes: Buffer, path: string): ClusterConfiguration {
  const text = decodeText(bytes, path).replaceAll('\u00a0', ' ');
  const typed = parseAllDocuments(text, {
    version: '1.1',
    customTags: asKubernetes,
    logLevel: 'error',
  }).filter(({ contents }) => contents?.toJSON() !== null);
  const kubeadm: unknown[] = [];
  const ours: unknown[] = [];
  for (const document of typed) {
    const [error] = document.errors;
    if (error) throw notYaml(path, error);
    const kind = document.get('kind');
    if (kind !== undefined && kind !== OUR_KIND) kubeadm.push(document.toJS());
    else ours.push(parseYaml(Buffer.from(text.slice(document.range[0], document.range[1])), path));
  }
  if (ours.length > 1)
    throw invalid(
      `${path}: has more than one document that is not kubeadm's. Each of kubeadm's needs its "kind".`,
    );

  const [own = {}] = ours;
  const settings =
    typeof own === 'object' && !Array.isArray(own)
      ? Object.entries({ ...own }).filter(([key]) => key !== 'kind' && key !== 'apiVersion')
      : undefined;
  return parseFrom(
    configurationFile,
    settings ? { ...Object.fromEntries(settings), ...(kubeadm.length > 0 && { kubeadm }) } : own,
    path,
  );
}
