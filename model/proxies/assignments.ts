/** Reads a file of shell assignments as bash would, and runs nothing. */
import { attempt, invalid } from '../errors';

const BETWEEN = /(?:[\s;]|#[^\n]*)*/y;
const ASSIGNMENT = /(?:export[ \t]+)?([a-z_]\w*)(\[\d+\]|\+)?[ \t]*=[ \t]*/iy;

/** Only ASCII white space ends a word. `printf %q` leaves a no-break space unquoted. */
const PIECE =
  /\$'((?:[^'\\]|\\[^])*)'|'([^']*)'|\$?"((?:[^"\\]|\\[^])*)"|\\([^])|((?:(?!\$['"])[^ \t\r\n'"\\;()])+)/uy;

/** Word processors and web pages turn the quotes around a value into curly ones. */
const CURLY = /(?:‘([^’]*)’|(?:“|"(?=[^"\n]*”[^"\n]*$))((?:[^"”\\]|\\[^])*)["”])(?![^\s;)])/muy;

const ESCAPE =
  /\\(?:([0-7]{1,3})|x([\da-fA-F]{1,2})|(u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8})|c([^])|([^]))|[^\\]+/gu;
const LETTERS: Partial<Record<string, string>> = {
  a: '\x07',
  b: '\b',
  e: '\x1b',
  E: '\x1b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
};

/** Each variable's values: one, or several for an array. With `typed` false, a curly quote is a letter like any other. */
export function assignmentsIn(text: string, { typed }: { typed: boolean }): Map<string, string[]> {
  const found = new Map<string, string[]>();
  let position = 0;
  const next = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = position;
    const match = pattern.exec(text);
    if (match) position = pattern.lastIndex;
    return match;
  };
  // Give only the line's number, since its text may hold a password.
  const refusal = (rule: string): Error =>
    invalid(`answers: line ${text.slice(0, position).split('\n').length} ${rule}`);
  const checkLiteral = (part: string): void => {
    if (/`|\$[\w({]/.test(part))
      throw refusal(
        'has a variable or a command, which is not run; write its value, or put it in single quotes',
      );
  };
  const inDoubleQuotes = (part: string): string => {
    checkLiteral(part.replace(/\\[^]/g, ' '));
    return part.replace(/\\(["\\$`])|\\\n/g, '$1');
  };
  const word = (): string | undefined => {
    const curly = typed && next(CURLY);
    if (curly) return curly[1] ?? inDoubleQuotes(curly[2] ?? '');
    // Escapes give single bytes, and a letter may span two pieces, so the word is gathered in percent-encoding.
    let bytes: string | undefined;
    for (let piece = next(PIECE); piece; piece = next(PIECE)) {
      const [, withEscapes, single, double, escaped, bare] = piece;
      if (bare !== undefined) checkLiteral(bare + text.charAt(position));
      const plain = single ?? bare ?? escaped?.replace('\n', '') ?? inDoubleQuotes(double ?? '');
      bytes = (bytes ?? '') + (withEscapes === undefined ? percentEncoded(plain) : unescaped(withEscapes));
    }
    const value = attempt(() => decodeURIComponent(bytes ?? ''));
    if (value === undefined)
      throw refusal(
        'has escapes that are not UTF-8. Write the value in single quotes, and save the file as UTF-8.',
      );
    return bytes === undefined ? undefined : value;
  };

  for (next(BETWEEN); position < text.length; next(BETWEEN)) {
    const [, written, adding] = next(ASSIGNMENT) ?? [];
    if (written === undefined)
      throw refusal('must be NAME=VALUE, with a value that has spaces in closed quotes');
    const name = written.toUpperCase();
    const values = adding === undefined ? [] : (found.get(name) ?? []);
    if (next(/\(/y)) {
      for (next(BETWEEN); !next(/\)/y); next(BETWEEN)) {
        const value = word();
        if (value === undefined) throw refusal('has a list that is not closed');
        values.push(value);
      }
    } else if (!/\s#/.test(text.slice(position - 1, position + 1))) values.push(word() ?? '');
    found.set(name, values);
  }
  return found;
}

/** The bytes of $'...', in percent-encoding. As in bash, a zero byte ends them. */
function unescaped(quoted: string): string {
  const byte = (value: number): string => `%${(value & 0xff).toString(16).padStart(2, '0')}`;
  return quoted
    .replace(
      ESCAPE,
      (all, octal?: string, hex?: string, point?: string, control?: string, other?: string) => {
        if (octal !== undefined) return byte(parseInt(octal, 8));
        if (hex !== undefined) return byte(parseInt(hex, 16));
        if (control !== undefined) return byte(control === '?' ? 0x7f : control.charCodeAt(0) & 0x1f);
        if (point !== undefined)
          return percentEncoded(attempt(() => String.fromCodePoint(parseInt(point.slice(1), 16))));
        return percentEncoded(LETTERS[other ?? ''] ?? all.replace(/^\\(?=[\\'"?])/, ''));
      },
    )
    .replace(/%00.*/, '');
}

/** What is no character becomes a byte that UTF-8 never has, so that decoding refuses it. */
function percentEncoded(text: string | undefined): string {
  return attempt(() => encodeURIComponent(text ?? '\ud800')) ?? '%ff';
}
