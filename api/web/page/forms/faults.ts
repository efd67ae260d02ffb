/** Puts the server's refusal at the fields that it is about, in the form's own words. */
import { capitalised } from '../kit/words';
import type { Field } from './fields';

export interface Refusal {
  code: string;
  message: string;
}

export interface Fault {
  /** Absent if it is about the whole form. */
  field?: string;
  message: string;
}

const FLAG = /(?<![\w-])--[a-z][a-z-]*/g;
/** Quoted text is a command or what the user typed, and so is left as it is. */
const OUTSIDE_QUOTES = /"(?:[^"\\]|\\.)*"|([^"]+)/g;

/** The API starts each line of a refusal with the path of its field, as in `cnames.1: ...`. */
export function faultsIn({ code, message }: Refusal, fields: Field[]): Fault[] {
  return message.split(code === 'InvalidInput' ? /\n(?=[^\s:]+: )/ : /$^/).map((line) => {
    const [, path = '', rest = ''] = /^([^\s:]+): (.*)$/s.exec(line) ?? [];
    const named = fields.find(({ name }) => `${path}.`.startsWith(`${name}.`));
    const field =
      named ??
      fieldOfFlagIn(line, fields) ??
      fields.find(({ codes }) => codes?.some((each) => each === code));
    const text = inWordsOf(fields, named || path === 'input' ? rest : line);
    return {
      field: field?.name,
      message: sentenceOf(text, named?.kind === 'labels' ? path.slice(named.name.length + 1) : ''),
    };
  });
}

function fieldOfFlagIn(line: string, fields: Field[]): Field | undefined {
  const flags = line.replace(OUTSIDE_QUOTES, '$1').match(FLAG) ?? [];
  return flags.map((flag) => fieldWith(flag, fields)).find(Boolean);
}

function fieldWith(flag: string, fields: Field[]): Field | undefined {
  return fields.find((field) => field.flag === flag.replace('--no-', '--'));
}

/** Replaces the CLI's flags, and the API's names of fields, with labels. */
export function inWordsOf(fields: Field[], text: string): string {
  const label = (field: Field | undefined, otherwise: string): string =>
    field ? `“${field.label}”` : otherwise;
  return text.replace(OUTSIDE_QUOTES, (whole, unquoted: string | undefined) =>
    unquoted === undefined
      ? whole
      : unquoted
          .replace(' or --password-secret', '')
          .replace(FLAG, (flag) => {
            const field = fieldWith(flag, fields);
            return label(field, flag) + (field && flag.startsWith('--no-') ? ' set to Off' : '');
          })
          .replace(/\b([a-z]+[A-Z]\w*|cnames\b)/g, (word) =>
            label(
              fields.find(({ name }) => name === word),
              word,
            ),
          ),
  );
}

/** A message may lean on its field's name, as in "is required". One that starts with a name is not capitalised. */
function sentenceOf(text: string, subject: string): string {
  const isClause = /^(is|must|has|needs|holds|give|each|none|cannot|does|an?|the)\s/.test(text);
  const whole = subject
    ? `${subject}: ${text}`
    : isClause
      ? capitalised(text.replace(/^(is|has|needs|holds|does)\b/, 'this $1'))
      : text;
  return whole.endsWith('.') ? whole : `${whole}.`;
}
