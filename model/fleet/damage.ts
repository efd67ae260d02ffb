/** What a damaged object of the store belongs to, and what an operator can do about it. */
import { BeachheadError, hasCode } from '../errors';
import { countOf } from '../values/text';

const MAX_WARNINGS = 20;

/** How many digits of its digest stand for a token whose name cannot be read. */
export const TOKEN_PREFIX_LENGTH = 12;

export interface DamageSubject {
  kind: 'node' | 'proxy' | 'cluster';
  name: string;
}

const SUBJECTS: [RegExp, DamageSubject['kind']][] = [
  [
    /^(?:nodes|node-[\w-]+|memberships|certificates\/node|contacts\/(?:node|node-uplink|member))\/([^/]+)/,
    'node',
  ],
  [/^(?:proxies|tarballs|certificates\/(?:presented|interim)|\w+\/proxy(?:-uplink)?)\/([^/]+)/, 'proxy'],
  [/^(?:clusters|cluster-roots|cluster-backups|cluster-states)\/([^/]+)/, 'cluster'],
];

/** By a key's first folder: what mends it without a backup. */
const REMEDIES: Partial<Record<string, (name: string) => string>> = {
  nodes: (name) => `run "beachhead node remove ${name}"`,
  proxies: (name) => `run "beachhead proxy remove ${name}"`,
  clusters: (name) => `run "beachhead cluster remove ${name}"`,
  'node-settings': (name) => `give all of the node's settings again with "beachhead node set ${name}"`,
  'node-access': (name) => `run "beachhead node set ${name} --access on", or off`,
  'node-http-proxies': (name) => `run "beachhead node set ${name} --http-proxy URL"`,
  secrets: (name) => `store it again with "beachhead secret set ${name}"`,
  'api-tokens': (digest) => `run "beachhead token revoke ${digest.slice(0, TOKEN_PREFIX_LENGTH)}"`,
  images: () => 'run "beachhead image push"',
  boot: () => 'run "beachhead cobbler sync --tree DIR"',
  parents: () => 'run "beachhead uyuni connect"',
  authorities: () => 'run "beachhead cert import-ca"',
};

/** An object that is in the store and cannot be used. */
export class Damage extends BeachheadError {
  readonly subject: DamageSubject | undefined;

  /**
   * `finding` is a sentence that names the key and the fault. `harmless` says why nobody needs to act, if the server
   * can do without the object.
   */
  constructor(
    readonly key: string,
    finding: string,
    readonly harmless?: string,
  ) {
    super('Corrupt', `${finding.replace(/\.?$/, '.')} ${harmless ?? adviceFor(key)}`);
    this.subject = subjectOf(key);
  }
}

function subjectOf(key: string): DamageSubject | undefined {
  if (key.startsWith('revocations/')) return undefined;
  for (const [pattern, kind] of SUBJECTS) {
    const name = pattern.exec(key)?.[1];
    if (name !== undefined) return { kind, name };
  }
  return undefined;
}

function adviceFor(key: string): string {
  const [folder = '', name = ''] = key.split('/');
  const remedy = REMEDIES[folder]?.(name);
  return `Restore it from a backup with "beachhead server restore FILE --only ${key}"${remedy ? `, or ${remedy}` : ''}.`;
}

/** For `catch`, where damaged data counts as missing. Any other failure, such as an outage, is thrown again. */
export function ignoreDamage(error: unknown): undefined {
  if (!hasCode(error, 'Corrupt')) throw error;
  return undefined;
}

/** The warnings of an operation over many, for those that it had to leave out. */
export function describeSkipped(damaged: Damage[], consequence = 'is left out'): string[] {
  return abridged(
    damaged.map(({ key, subject, message }) => `${subject?.name ?? key} ${consequence}. ${message}`),
  );
}

/** Warnings go into workflow histories, which a store with thousands of damaged records must not overflow. */
export function abridged(warnings: string[]): string[] {
  const more = warnings.length - MAX_WARNINGS;
  if (more <= 0) return warnings;
  return [...warnings.slice(0, MAX_WARNINGS), `"beachhead doctor" names ${countOf(more, 'other')}.`];
}

/** Among the targets of an operation over many, this stands for the ones that cannot be read. */
export interface Skipped {
  warnings: string[];
}

export function withSkipped<Target>(targets: Target[], damaged: Damage[]): (Target | Skipped)[] {
  return damaged.length > 0 ? [...targets, { warnings: describeSkipped(damaged) }] : targets;
}

export function splitSkipped<Target>(chosen: (Target | Skipped)[]): { targets: Target[] } & Skipped {
  const isSkipped = (each: Target | Skipped): each is Skipped =>
    typeof each === 'object' && each !== null && 'warnings' in each;
  return {
    targets: chosen.filter((each): each is Target => !isSkipped(each)),
    warnings: chosen.filter(isSkipped).flatMap(({ warnings }) => warnings),
  };
}
