/** Adapts a parent's boot menus to one proxy. Saltboot's menus list every branch, and a proxy offers only its own. */
import type { Redirection } from './redirection';
import { rewrite } from './rewriting';

export type Syntax = 'pxelinux' | 'grub' | 'other';

/** One entry, or one line outside the entries. Lines keep their ends. */
interface Part {
  lines: string[];
  isEntry: boolean;
}

/** GRUB takes a default that begins with a digit for a position, so the branch's own id would not do. */
const GRUB_ID = 'saltboot';

const GRUB_DEFAULT = `if [ -z "$default" -o "$default" = local ]; then\n  set default=${GRUB_ID}\nfi\n`;

export function adaptMenu(text: string, syntax: Syntax, redirection: Redirection): string {
  if (text.includes('\0')) return text;
  const isOwn = (part: Part): boolean => isOfBranch(part, redirection.fqdn);
  const lines = (text.endsWith('\n') ? text : `${text}\n`).split(/(?<=\n)/);
  const parts = { pxelinux: pxelinuxParts, grub: grubParts, other: () => [] }[syntax](lines);
  const first = parts.find(isOwn);
  if (!first) return rewrite(text, redirection);
  const kept =
    syntax === 'grub'
      ? grubMenu(parts, first)
      : pxelinuxMenu(
          parts.filter((part) => !part.isEntry || isOwn(part)),
          first,
        );
  return kept.join('');
}

/** The name is matched whole, since another branch's may begin the same. */
function isOfBranch({ lines, isEntry }: Part, fqdn: string): boolean {
  const words = isEntry ? lines.join('').split(/[\s'"]+/) : [];
  return (
    words.some((word) => word.startsWith('MINION_ID_PREFIX')) &&
    words.some((word) => word.startsWith('MASTER=') && word.slice(7).toLowerCase() === fqdn)
  );
}

function pxelinuxParts(lines: string[]): Part[] {
  const parts: Part[] = [];
  for (const line of lines) {
    const last = parts.at(-1);
    if (last?.isEntry && /^[ \t]/.test(line)) last.lines.push(line);
    else parts.push({ lines: [line], isEntry: /^label[ \t]/i.test(line) });
  }
  return parts;
}

function pxelinuxMenu(parts: Part[], chosen: Part): string[] {
  const name = chosen.lines[0]?.split(/\s+/)[1] ?? '';
  return parts.flatMap((part) => {
    if (part === chosen) return [...part.lines, '\tMENU DEFAULT\n', `ONTIMEOUT ${name}\n`];
    return part.lines.filter((line) => !/^ontimeout\b/i.test(line));
  });
}

function grubParts(lines: string[]): Part[] {
  const parts: Part[] = [];
  let open: Part | undefined;
  for (const line of lines) {
    const part = open ?? { lines: [], isEntry: /^[ \t]*menuentry[ \t]/.test(line) };
    if (!open) parts.push(part);
    part.lines.push(line);
    // A line that ends with a variable, as in ${options}, does not end its entry.
    const closes = line.trimEnd().endsWith('}') && !/\$\{\w+\}\s*$/.test(line);
    open = part.isEntry && !closes ? part : undefined;
  }
  return parts;
}

function grubMenu(parts: Part[], chosen: Part): string[] {
  const outside = parts
    .slice(0, parts.indexOf(chosen))
    .flatMap(({ lines, isEntry }) => (isEntry ? [] : lines));
  const [head = '', ...body] = chosen.lines;
  const withId = head.replace(/ ?\{(?=[^{]*$)/, ` --id ${GRUB_ID} {`);
  return [...withoutSubmenus(outside), withId, ...body, GRUB_DEFAULT];
}

/** The rest of the file is dropped, so a submenu around the entry would never be closed. Those before it are empty. */
function withoutSubmenus(lines: string[]): string[] {
  const blocks: ('submenu' | 'other')[] = [];
  return lines.filter((line) => {
    const text = line.trim();
    if (text === '}') return blocks.pop() !== 'submenu';
    if (!text.endsWith('{') || text.startsWith('#')) return true;
    blocks.push(text.startsWith('submenu') ? 'submenu' : 'other');
    return blocks.at(-1) !== 'submenu';
  });
}
