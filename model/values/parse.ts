import { z } from 'zod';
import { attempt, BeachheadError } from '../errors';
import { hidePassword, quoted } from './text';

/** Parses what a person supplied. The CLI, the API and the workflows all refuse in these words. */
export function parseInput<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  whole = 'input',
): z.output<Schema> {
  const parsed = schema.safeParse(value, { error: explain });
  if (parsed.success) return parsed.data;
  const findings = parsed.error.issues
    .slice(0, 10)
    .map(({ path, message }) => `${path.join('.') || whole}: ${message}`);
  throw new BeachheadError('InvalidInput', findings.join('\n'));
}

export interface Fault {
  path: PropertyKey[];
  message: string;
}

/** Like `parseInput`, but returns the faults, for a caller that collects them all before it refuses. */
export function examine<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
): { value?: z.output<Schema>; faults: Fault[] } {
  const { data, error } = schema.safeParse(value, { error: explain });
  return { value: data, faults: error?.issues ?? [] };
}

/** Parses a document that a program wrote, where a mismatch means damage or a newer release. */
export function parseDocument<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  what: string,
): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  const cause =
    issue?.path[0] === 'format' && typeof (value as { format?: unknown }).format === 'number'
      ? 'its format is not one that this release reads. Upgrade Beachhead.'
      : `${issue?.path.join('.') ?? ''} ${issue?.message ?? ''}`.trim();
  throw new BeachheadError('Corrupt', `Cannot read ${what}: ${cause}`);
}

/** Like `parseDocument`, from JSON text. The JSON parser's message is dropped, since it could quote a private key. */
export function parseJson<Schema extends z.ZodType>(
  schema: Schema,
  text: string,
  what: string,
  advice = '',
): z.output<Schema> {
  const value = attempt((): unknown => JSON.parse(text));
  if (value === undefined)
    throw new BeachheadError('Corrupt', `Cannot read ${what}: it is not JSON. ${advice}`.trim());
  return parseDocument(schema, value, what);
}

/** What a reader of typed text returns when the text breaks a rule. */
export class Broken {
  constructor(readonly rule: string) {}
}

export type TypedText<Value> = z.ZodType<Value, string>;

/** A schema for text as people type it. `read` must accept its own output, which is parsed again later. */
export function typedText<Value>(read: (text: string) => Value | Broken): TypedText<Value> {
  return z.string().transform((text, context) => {
    const value = text.length > 2000 ? new Broken('is too long') : read(text.trim());
    if (!(value instanceof Broken)) return value;
    context.addIssue({ code: 'custom', message: `${quoted(withoutSecrets(text))} ${value.rule}` });
    return z.NEVER;
  });
}

const KINDS: Record<string, string> = {
  object: 'an object of named fields',
  array: 'a list',
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
};

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'invalid_type':
      if (issue.input === undefined && issue.expected !== 'object') return 'is required';
      return `must be ${KINDS[issue.expected] ?? issue.expected}`;
    case 'unrecognized_keys': {
      const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
      const unknown = issue.keys.slice(0, 5).map(quoted).join(', ');
      return `has no field ${unknown}; the fields are ${known.join(', ')}`;
    }
    case 'too_big':
      return `must ${issue.origin === 'array' ? 'list' : 'be'} at most ${issue.maximum}`;
    default:
      return undefined;
  }
}

/** Hides a password or a token typed into a URL, so that refusing it does not record it. */
function withoutSecrets(text: string): string {
  return hidePassword(text.slice(0, 2000), '***').replace(/(\/[^?]*\?).+/s, '$1***');
}
