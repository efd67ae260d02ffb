/** Whether a parent's 200 holds the file that was asked for, as far as its first bytes can tell. */
import { z } from 'zod';
import { hasValidator, versionIn } from './freshness';
import { single, type Headers, type Wanted } from './requests';

/**
 * `right` and `wrong` are for names that say how a file must begin, and `unknown` is for the rest. A `page` (HTML, or
 * JSON under a name that says otherwise) and a `fault` (XML-RPC's) are what servers send in a file's place.
 */
export const formSchema = z.enum(['right', 'unknown', 'wrong', 'page', 'fault']);
export type BodyForm = z.output<typeof formSchema>;

/** Enough bytes for any binary signature, and enough for all else. */
export const SIGNATURE_LENGTH = 8;
export const START_LENGTH = 1024;

const GZIP = '\x1f\x8b';
const COMPRESSED = {
  gz: GZIP,
  xz: '\xfd7zXZ',
  bz2: 'BZh',
  zst: '\x28\xb5\x2f\xfd',
  lz4: '\x04\x22\x4d\x18',
  zck: '\0ZCK1',
};
const RPM = '\xed\xab\xee\xdb';
const DEB = '!<arch>\n';

const SIGNATURES = new Map<string, string[]>([
  ...Object.entries(COMPRESSED).map(([ending, start]): [string, string[]] => [ending, [start]]),
  ['rpm', [RPM]],
  ['drpm', [RPM, 'drpm']],
  ['deb', [DEB]],
  ['udeb', [DEB]],
  ['ddeb', [DEB]],
]);

const SIGNED = /^-----BEGIN PGP /;
const FIELD = /^[\w-]+:/m;

const TEXTS: [name: RegExp, isRight: (text: string) => boolean][] = [
  [/\/repomd\.xml$/, (text) => text.includes('<repomd')],
  [/\/(InRelease|Release)$/, (text) => SIGNED.test(text) || FIELD.test(text)],
  // A repository may have no packages.
  [/\/(Packages|Sources)$/, (text) => text === '' || FIELD.test(text)],
  [/\/repomd\.xml\.asc$/, (text) => SIGNED.test(text)],
];

export function formOf(path: string, start: Buffer): BodyForm {
  const ending = path.slice(path.lastIndexOf('.') + 1);
  const signatures = SIGNATURES.get(ending);
  if (signatures && beginsWith(start, signatures)) return 'right';

  const text = start.toString('utf8', 0, START_LENGTH).trimStart();
  const element = /<([a-z][\w:]*|!doctype html)/i.exec(text.replace(/<!--.*?(-->|$)/gs, ''))?.[1];
  const markup = text.startsWith('<') ? (element ?? '') : '';
  if (markup === 'methodResponse' && text.includes('<fault>')) return 'fault';
  if (/^(!doctype html|html|head|body|meta|script|title|h1)$/i.test(markup))
    return /^[sx]?html?$/i.test(ending) ? 'right' : 'page';

  const isRight = TEXTS.find(([name]) => name.test(path))?.[1];
  if (!signatures && !isRight) return 'unknown';
  if (text.startsWith('{')) return 'page';
  return isRight?.(text) ? 'right' : 'wrong';
}

/** Whether the form speaks against a body, where nothing else is known of it. */
export function isSuspect(form: BodyForm | undefined): boolean {
  return form === 'wrong' || form === 'page' || form === 'fault';
}

/**
 * Whether a reply is the parent's yes. One yes opens a whole channel, so there a body that proves nothing by its form
 * must at least have a file's date: a refusal that is made for the occasion has none.
 */
export function isGiven(
  { kind, channel }: Wanted,
  { statusCode, headers, form }: { statusCode: number; headers: Headers; form?: BodyForm },
): boolean {
  if (statusCode !== 200) return false;
  if (form === 'right') return true;
  const needsDate = channel !== undefined || form !== 'unknown';
  return kind !== 'package' && (!needsDate || hasValidator(versionIn(headers)));
}

export function isGzip(start: Buffer): boolean {
  return beginsWith(start, [GZIP]);
}

/**
 * Apache calls a .gz file's own compression its Content-Encoding. Undoing that would give other bytes than the
 * repository lists. `decoded` is the start of what undoing it gives.
 */
export function isOwnCompression(path: string, decoded: Buffer): boolean {
  return /\.t?gz$|\/by-hash\//.test(path) && !beginsWith(decoded, Object.values(COMPRESSED));
}

/** The code with which Uyuni's own proxy says that it cannot reach its parent. Its other faults are refusals. */
export function saysCutOff(headers: Headers, start?: Buffer): boolean {
  const inBody = /faultCode<\/name>\s*<value>\s*<\w+>(-?\d+)/.exec(String(start))?.[1];
  return Math.abs(Number(single(headers['x-rhn-fault-code']) ?? inBody)) === 1000;
}

/** Whether a redirect has led to what may be the file: one of the same name, or one that is offered as a download. */
export function mayBeTheFile(spelling: string, place: URL, headers: Headers): boolean {
  const nameIn = (path: string): string => path.slice(path.lastIndexOf('/'));
  const type = single(headers['content-type']) ?? 'text/plain';
  return (
    nameIn(spelling) === nameIn(place.pathname) ||
    headers['content-disposition'] !== undefined ||
    !/^text\/|json|xml/.test(type)
  );
}

function beginsWith(start: Buffer, signatures: string[]): boolean {
  return signatures.some((each) => start.toString('latin1', 0, each.length) === each);
}
