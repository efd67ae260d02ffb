/** A form's fields, and how their values become a request's body. */
import { invalid, type ErrorCode } from '../../../../model/errors';
import { MAX_BYTES } from '../../../../model/limits';
import { decodeLoosely } from '../../../../model/values/decoding';
import { formatBytes } from '../../../../model/values/text';

/** Chosen files, or text. A `checkbox` or a `switch` is 'true' or 'false', and empty leaves it to the server. */
export type Value = string | File[];
export type Values = Partial<Record<string, Value>>;

export interface Field {
  /** Its path in the request, such as `subject.country`. */
  name: string;
  label: string;
  /** The default is `text`. */
  kind?: 'text' | 'password' | 'list' | 'labels' | 'checkbox' | 'switch' | 'choice' | 'file' | 'files';
  /** The CLI's flag, such as `--cname`. A field with none is an argument of the command. */
  flag?: string;
  hint?: string;
  placeholder?: string;
  required?: boolean;
  /** Emptying it takes the setting away. */
  removable?: boolean;
  /** Its text may hold a password, so no draft of it is written to the browser's storage. */
  secret?: boolean;
  choices?: Record<string, { label: string; hint?: string }>;
  suggests?: 'node' | 'cluster';
  /** Fields with a group are folded away under its name. */
  group?: string;
  /** A field that is not shown keeps its value, and is not sent. */
  shown?(values: Values): boolean;
  /** Refusals that name no field, and are about this one. */
  codes?: ErrorCode[];
}

/** A field that differs from what the form began with, and what to send for it. */
export interface Change {
  field: Field;
  value: string | boolean | null | string[] | Record<string, string | null> | File[];
}

export function shownFields(fields: Field[], values: Values): Field[] {
  return fields.filter((field) => field.shown?.(values) ?? true);
}

export function changesIn(fields: Field[], values: Values, initial: Values = {}): Change[] {
  return shownFields(fields, values).flatMap((field) => {
    const before = initial[field.name] ?? '';
    const value = values[field.name] ?? '';
    if (typeof value !== 'string') return value.length > 0 ? { field, value } : [];
    // Spaces at the ends of a password are a part of it.
    const text = field.kind === 'password' ? value : value.trim();
    return text === before
      ? []
      : { field, value: parsed(field, text, typeof before === 'string' ? before : '') };
  });
}

function parsed({ kind, removable }: Field, text: string, before: string): Change['value'] {
  switch (kind) {
    case 'checkbox':
    case 'switch':
      return text === 'true';
    case 'list':
      return itemsIn(text);
    case 'labels': {
      const dropped = Object.keys(labelsIn(before)).map((name) => [name, null] as const);
      const kept = new Set(itemsIn(before));
      const changes = Object.entries({ ...Object.fromEntries(dropped), ...labelsIn(text) });
      return Object.fromEntries(changes.filter((label) => !kept.has(label.join('='))));
    }
    default:
      return text === '' && removable ? null : text;
  }
}

export function itemsIn(text: string): string[] {
  return text
    .replace(/\s*=\s*/g, '=')
    .split(/[\s,;]+/)
    .filter(Boolean);
}

/** As in the CLI, `NAME-` takes a label away. A name alone gets an empty value, which the server refuses. */
function labelsIn(text: string): Record<string, string | null> {
  return Object.fromEntries(
    itemsIn(text).map((item) => {
      const [name = '', ...value] = item.split('=');
      return value.length === 0 && name.endsWith('-') ? [name.slice(0, -1), null] : [name, value.join('=')];
    }),
  );
}

export function isFiles({ kind }: Field): boolean {
  return kind === 'file' || kind === 'files';
}

export async function bodyOf(changes: Change[]): Promise<Record<string, unknown>> {
  const body: Record<string, unknown> = {};
  for (const { field, value } of changes) {
    const texts =
      isFiles(field) && (await Promise.all((value as File[]).map((file) => contentOf(field, file))));
    const sent = texts ? (field.kind === 'file' ? texts[0] : texts) : value;
    const [outer = '', inner] = field.name.split('.');
    body[outer] = inner === undefined ? sent : { ...(body[outer] as object | undefined), [inner]: sent };
  }
  return body;
}

/** The API takes PEM as text, and any other form in base64. */
async function contentOf({ name }: Field, file: File): Promise<string> {
  if (file.size === 0) throw invalid(`${name}: ${file.name} is empty`);
  if (file.size > MAX_BYTES.certificateFile)
    throw invalid(
      `${name}: ${file.name} is larger than the limit of ${formatBytes(MAX_BYTES.certificateFile)}`,
    );
  const content = await file.arrayBuffer().catch(() => {
    throw invalid(`${name}: ${file.name} has changed or is gone; choose it again`);
  });
  const bytes = new Uint8Array(content);
  const text = decodeLoosely(bytes);
  return text.includes('-----BEGIN') ? text : btoa(String.fromCharCode(...bytes));
}
