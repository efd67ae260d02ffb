/** Variables of GRUB and iPXE that hold the server's name. One of them may be used for both HTTP and NFS. */
import { isServer, onProxy, proxyFor, type Redirection } from './redirection';

/** iPXE may give a type, as in ${server:ipv4}. */
export const VARIABLE = String.raw`\$(?:\{[\w./-]+(?::\w+)?\}|\w+)`;

/** Testing whether a variable is set asks nothing of the host. */
const USES = new RegExp(String.raw`(?<!\bisset )${VARIABLE}`, 'g');
const ONLY_TEXT = /^[ \t]*(#|(echo|item|menu)\b[^;&|]*$)/;
const DEFINITIONS = /(\bset[ \t]+([\w./-]+)(?::\w+)?(?:=|[ \t]+)["']?|^[ \t]*(\w+)=["']?)([^ \t\r"';]*)/g;

export interface Variables {
  /** Every value that the file gives to each. */
  values: Map<string, Set<string>>;
  used: Set<string>;
}

export function variableName(use: string): string {
  return use.replace(/:\w+|[${}]/g, '');
}

export function variablesIn(lines: string[]): Variables {
  const values = new Map<string, Set<string>>();
  for (const line of lines.filter((each) => !/^[ \t]*#/.test(each)))
    for (const [, , set, assigned = '', value = ''] of line.matchAll(DEFINITIONS)) {
      const name = set ?? assigned;
      values.set(name, (values.get(name) ?? new Set<string>()).add(value));
    }
  return { values, used: new Set(lines.flatMap(usesIn)) };
}

/**
 * Gives a variable the proxy's name if that suits every use of it. Otherwise it keeps the server's name, which is then
 * written out in the lines that `direct` can point at the proxy.
 */
export function redirectVariables(
  original: string[],
  { values, used }: Variables,
  redirection: Redirection,
  direct: (line: string) => string,
): string[] {
  let lines = original;
  for (const name of used) {
    const all = [...(values.get(name) ?? [])];
    for (const value of all) {
      const proxy = replacementFor(value, redirection);
      if (proxy === undefined) continue;
      const filled = (line: string, text: string): string =>
        line.replace(USES, (use) => (variableName(use) === name ? text : use));
      const uses = (line: string): boolean => usesIn(line).includes(name);
      const worksWith = (line: string, text: string): boolean =>
        direct(filled(line, value)) === filled(direct(line), text);

      if (lines.filter(uses).every((line) => worksWith(line, proxy)))
        lines = lines.map((line) =>
          line.replace(DEFINITIONS, (match, lead: string, set?: string, assigned?: string, given?: string) =>
            (set ?? assigned) === name && given === value ? lead + proxy : match,
          ),
        );
      else if (all.length === 1)
        lines = lines.map((line) => (uses(line) && !worksWith(line, value) ? filled(line, value) : line));
    }
  }
  return lines;
}

function usesIn(line: string): string[] {
  return ONLY_TEXT.test(line) ? [] : (line.match(USES) ?? []).map(variableName);
}

/** The value may have a port and a path after the server's name. */
function replacementFor(value: string, redirection: Redirection): string | undefined {
  if (isServer(value, redirection)) return proxyFor(value, redirection);
  const [, host = '', port, path = ''] = /^([^:/]+|\[.*\])(?::(\d+))?(\/.*)?$/.exec(value) ?? [];
  const place = isServer(host, redirection) && onProxy('http', { host, port, path }, redirection);
  if (!place) return undefined;
  return proxyFor(host, redirection) + (place.port === undefined ? '' : `:${place.port}`) + place.path;
}
