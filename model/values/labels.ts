import { z } from 'zod';
import { invalid } from '../errors';
import { MAX_LABELS } from '../limits';
import { Broken, typedText } from './parse';

const WORD = /^[\p{L}\p{N}]([\p{L}\p{N}_./-]{0,61}[\p{L}\p{N}])?$/u;
const RULE = 'must be up to 63 letters, digits, ".", "_", "/" and "-"';

const word = typedText((text): string | Broken => (WORD.test(text) ? text.toLowerCase() : new Broken(RULE)));

export type Labels = Record<string, string>;

/** A value of null takes the label away. */
export const labelChanges = z
  .record(z.string(), word.nullable())
  .refine((labels) => Object.keys(labels).every((key) => WORD.test(key)), `each name ${RULE}`)
  .refine((labels) => Object.keys(labels).length <= MAX_LABELS, `must be at most ${MAX_LABELS}`);

export function withLabelChanges(before: Labels | undefined, changes: z.output<typeof labelChanges>): Labels {
  const lowered = Object.entries(changes).map(([key, value]) => [key.toLowerCase(), value] as const);
  const labels = [...new Map([...Object.entries(before ?? {}), ...lowered])];
  const kept = labels.filter((label): label is [string, string] => label[1] !== null);
  if (kept.length > MAX_LABELS) throw invalid(`labels: must be at most ${MAX_LABELS}`);
  return Object.fromEntries(kept.sort());
}

/** Terms such as `region=north` or `tier!=test`, separated by commas. All must hold. */
export const selector = typedText((text): string | Broken => {
  const terms = termsOf(text.toLowerCase());
  if (terms.every(({ key, value }) => WORD.test(key) && WORD.test(value)))
    return terms.map(({ key, equal, value }) => `${key}${equal ? '=' : '!='}${value}`).join();
  return new Broken('must be NAME=VALUE or NAME!=VALUE, or several of them with commas between');
});

export function selects(text: string, labels: Labels | undefined): boolean {
  return termsOf(text).every(({ key, equal, value }) => (labels?.[key] === value) === equal);
}

/** The labels that a selector requires. */
export function labelsOf(text: string): Labels {
  return Object.fromEntries(termsOf(text).flatMap(({ key, equal, value }) => (equal ? [[key, value]] : [])));
}

function termsOf(text: string): { key: string; equal: boolean; value: string }[] {
  return text.split(',').map((term) => {
    const [, key = '', operator, value = ''] = /^([^!=]*)(!=|==?)(.*)$/.exec(term) ?? [];
    return { key: key.trim(), equal: operator !== '!=', value: value.trim() };
  });
}
