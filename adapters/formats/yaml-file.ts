import type { Document, DocumentOptions, SchemaOptions, Tags } from 'yaml';
import type { z } from 'zod';
import { BeachheadError, invalid, messageOf } from '../../model/errors';
import { YAML_LIMITS, type YamlLimits } from '../../model/limits';
import { decodeText } from '../../model/values/decoding';
import { parseInput } from '../../model/values/parse';
import { BoundedYaml } from './bounded-yaml';

/** Values stay text for a schema to read, or a bucket or a node named 0042 would become the number 42. */
export const AS_TEXT: SchemaOptions = { schema: 'failsafe', customTags: ['null'] };

/** Reads YAML as people save it. An empty file is an empty mapping. */
export function parseYaml(bytes: Buffer, path: string, limits: YamlLimits = YAML_LIMITS.other): unknown {
  const yaml = openYaml(bytes, path, limits);
  return valueOf(yaml, yaml.document(AS_TEXT), path) ?? {};
}

export function openYaml(bytes: Buffer, path: string, limits: YamlLimits): BoundedYaml {
  // Text copied from a web page has non-breaking spaces, which look like the ones that YAML needs.
  return new BoundedYaml(decodeText(bytes, path).replaceAll('\u00a0', ' '), path, limits);
}

export function valueOf(yaml: BoundedYaml, document: Document, path: string): unknown {
  const notYaml = (cause: string): BeachheadError => invalid(`${path} is not valid YAML: ${cause}.`);
  const [error] = document.errors;
  if (error) throw notYaml(yaml.describe(error));
  try {
    return document.toJS();
  } catch (error) {
    throw notYaml(messageOf(error));
  }
}

/** Kubernetes reads YAML 1.1, where "yes" is true, but has neither its dates nor its numbers in base 60. */
export const AS_KUBERNETES: DocumentOptions & SchemaOptions = {
  version: '1.1',
  customTags: (tags: Tags) =>
    tags.filter(
      (each) => typeof each === 'string' || (each.format !== 'TIME' && !each.tag.endsWith(':timestamp')),
    ),
};

export function parseYamlAs<Schema extends z.ZodType>(
  schema: Schema,
  bytes: Buffer,
  path: string,
  limits?: YamlLimits,
): z.output<Schema> {
  return parseFrom(schema, parseYaml(bytes, path, limits), path);
}

export function parseFrom<Schema extends z.ZodType>(
  schema: Schema,
  document: unknown,
  path: string,
): z.output<Schema> {
  try {
    return parseInput(schema, document, 'file');
  } catch (error) {
    throw new BeachheadError('InvalidInput', `${path}: ${messageOf(error)}`);
  }
}
