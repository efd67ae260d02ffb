import { configurationFile, type ClusterConfiguration } from '../../model/clusters/configuration';
import { invalid } from '../../model/errors';
import { YAML_LIMITS } from '../../model/limits';
import { AS_KUBERNETES, AS_TEXT, openYaml, parseFrom, valueOf } from './yaml-file';

const OUR_KIND = 'BeachheadConfiguration';

/** Reads `--config`: our settings, or kubeadm's documents, or both in one file. */
export function readClusterFile(bytes: Buffer, path: string): ClusterConfiguration {
  const yaml = openYaml(bytes, path, YAML_LIMITS.other);
  const asText = yaml.documents(AS_TEXT);
  const kubeadm: unknown[] = [];
  const ours: unknown[] = [];
  for (const [index, document] of yaml.documents(AS_KUBERNETES).entries()) {
    const value = valueOf(yaml, document, path);
    if (value === null) continue;
    const kind = document.get('kind');
    if (kind !== undefined && kind !== OUR_KIND) kubeadm.push(value);
    else ours.push(valueOf(yaml, asText[index] ?? document, path));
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
