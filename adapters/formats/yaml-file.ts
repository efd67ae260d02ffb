import { parse, type Tags } from 'yaml';
import type { z } from 'zod';
import { BeachheadError, messageOf } from '../../model/errors';
import { decodeText } from '../../model/values/decoding';
import { parseInput } from '../../model/values/parse';

/**
 * Reads YAML as people save it. An empty file is an empty mapping.
 * Values stay text for a schema to read, or a bucket named 0042 would become the number 42.
 */
export function parseYaml(bytes: Buffer, path: string): unknown {
  // Text copied from a web page has non-breaking spaces, which look like the ones that YAML needs.
  const text = decodeText(bytes, path).replaceAll('\u00a0', ' ');
  try {
    return (
      (parse(text, {
        logLevel: 'error',
        schema: 'failsafe',
        customTags: ['null'],
      }) as unknown) ?? {}
    );
  } catch (error) {
    throw notYaml(path, error);
  }
}

export function notYaml(path: string, error: unknown): BeachheadError {
  return new BeachheadError('InvalidInput', `${path} is not valid YAML: ${causeOf(error)}.`);
}

/** Only the first line: the rest quotes the file, which may hold a key. */
export function causeOf(error: unknown): string {
  return messageOf(error).replace(/:?\n[^]*/, '');
}

/** Kubernetes reads YAML 1.1, where "yes" is true, but has neither its dates nor its numbers in base 60. */
export function asKubernetes(tags: Tags): Tags {
  return tags.filter(
    (each) => typeof each === 'string' || (each.format !== 'TIME' && !each.tag.endsWith(':timestamp')),
  );
}

export function parseYamlAs<Schema extends z.ZodType>(
  schema: Schema,
  bytes: Buffer,
  path: string,
): z.output<Schema> {
  return parseFrom(schema, parseYaml(bytes, path), path);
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
