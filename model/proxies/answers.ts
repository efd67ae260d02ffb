/** Reads the answer file of Uyuni's configure-proxy.sh. That script runs the file; we only read assignments. */
import { invalid } from '../errors';
import { quoted } from '../values/text';

export interface Answers {
  /** Fields of the API's form. */
  fields: Record<string, unknown>;
  /** Paths on the machine that has the file. */
  files: { serverCa?: string; cert?: string; key?: string; ca?: string };
  warnings: string[];
}

const SUBJECT = {
  SSL_COMMON: 'commonName',
  SSL_ORG: 'organisation',
  SSL_ORGUNIT: 'unit',
  SSL_CITY: 'city',
  SSL_STATE: 'state',
  SSL_COUNTRY: 'country',
  SSL_EMAIL: 'email',
};

/** Answers that are ignored without a warning: they control the script itself, or the host that it would set up. */
const WITHOUT_EFFECT = ['VERSION', 'START_SERVICES', 'SSL_BUILD_DIR', 'INTERACTIVE', 'FORCE_OWN_CA'];

/** Answers that Beachhead does not act on, with the warning to give if one is set to anything but "no". */
const NOT_FOLLOWED: Partial<Record<string, string>> = {
  ACTIVATE_SLP: 'SLP is not carried',
  INSTALL_MONITORING: 'monitoring is not installed',
  POPULATE_CONFIG_CHANNEL: 'no configuration channel is made',
  SSL_PASSWORD: 'the CA is given once, with "beachhead cert import-ca"',
  RHN_USER: 'the login is given once, with "beachhead uyuni connect"',
  RHN_PASSWORD: 'the login is given once, with "beachhead uyuni connect"',
};

export function readAnswers(text: string): Answers {
  const unread = assignmentsIn(text);
  const take = (name: string): string | undefined => {
    const value = unread.get(name)?.join(' ');
    unread.delete(name);
    return value?.trim() ? value : undefined;
  };
  const yes = (name: string): boolean | undefined => {
    const value = take(name)?.trim();
    if (value === undefined || YES.test(value) || NO.test(value))
      return value === undefined ? value : YES.test(value);
    throw invalid(`answers: ${name} is ${quoted(value)}; it must be Y or N`);
  };

  const useTls = yes('USE_SSL');
  const existing = yes('USE_EXISTING_CERTS');
  const own = { cert: take('SERVER_CERT'), key: take('SERVER_KEY'), ca: take('CA_CERT') };
  const subject = Object.entries(SUBJECT).flatMap(([name, field]) => {
    const value = take(name);
    return value === undefined ? [] : [[field, value] as const];
  });
  const cnames = [take('SSL_CNAME'), take('SSL_CNAME_ASK')]
    .join(' ')
    .split(/[\s,()]+/)
    .filter(Boolean);
  const httpProxy = take('HTTP_PROXY');
  const login = [take('HTTP_USERNAME'), take('HTTP_PASSWORD')];
  const credentials =
    login[0] === undefined ? '' : `${login.map((part) => encodeURIComponent(part ?? '')).join(':')}@`;
  const fields = {
    server: take('RHN_PARENT'),
    // The script takes a list, and Uyuni's tarball has room for one.
    email: take('TRACEBACK_EMAIL')
      ?.trim()
      .split(/[\s,]+/)[0],
    httpProxy: httpProxy?.trim().replace(/^(\w+:\/\/)?/, (scheme) => scheme + credentials),
    tls: existing ? 'own' : undefined,
    subject: existing || subject.length === 0 ? undefined : Object.fromEntries(subject),
    cnames: cnames.length > 0 ? cnames : undefined,
  };
  const files = { serverCa: take('CA_CHAIN'), ...(existing && own) };

  const warnings = [...unread].flatMap(([name, values]) => {
    const value = values.join('').trim();
    if (value === '' || NO.test(value) || WITHOUT_EFFECT.includes(name)) return [];
    return `The answer ${name} is not used: ${NOT_FOLLOWED[name] ?? 'it is not one that Beachhead knows'}.`;
  });
  if (useTls === false)
    warnings.push('The answer USE_SSL is not used: for plain HTTP, give --tls none or an http:// parent.');
  return { fields, files, warnings };
}

const YES = /^(y|yes|1|true|on)$/i;
const NO = /^(n|no|0|false|off)$/i;

const BETWEEN = /(?:[\s;]|#.*)*/y;
const ASSIGNMENT = /(?:export[ \t]+)?([a-z_]\w*)(\[\d+\]|\+)?[ \t]*=[ \t]*/iy;
/** Word processors and web pages turn straight quotes into curly ones. */
const PIECE = /'([^']*)'|‘([^’]*)’|["“]((?:[^"”\\]|\\[^])*)["”]|\\([^])|([^\s'"‘“\\;()]+)/y;

/** Each variable's values: one, or several for an array. */
function assignmentsIn(text: string): Map<string, string[]> {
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
  const word = (): string | undefined => {
    let value: string | undefined;
    for (let piece = next(PIECE); piece; piece = next(PIECE)) {
      const [, single, curly, double, escaped, bare] = piece;
      const expanded =
        double?.replace(/\\[^]/g, ' ') ?? (bare === undefined ? '' : bare + text.charAt(position));
      if (/`|\$[\w({]/.test(expanded))
        throw refusal(
          'has a variable or a command, which is not run; write its value, or put it in single quotes',
        );
      const unescaped = double?.replace(/\\(["\\$`])|\\\n/g, '$1') ?? escaped?.replace('\n', '');
      value = (value ?? '') + (single ?? curly ?? unescaped ?? bare ?? '');
    }
    return value;
  };

  for (next(BETWEEN); position < text.length; next(BETWEEN)) {
    const [, typed, adding] = next(ASSIGNMENT) ?? [];
    if (typed === undefined)
      throw refusal('must be NAME=VALUE, with a value that has spaces in closed quotes');
    const name = typed.toUpperCase();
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
  if (found.size === 0)
    throw invalid('answers: has no answers; it needs lines such as RHN_PARENT=uyuni.example.com');
  return found;
}
