/** What a request changes, as the audit trail may keep it. */
import { splitPassword } from '../values/addresses';
import type { AuditedChange } from './audit';

export const HIDDEN = '(hidden)';

/** The fields whose values are kept. Any other may hold a secret, so a new field is hidden until it is listed. */
const SHOWN = new RegExp(
  `^(${[
    'labels\\..*|bandwidth|window|access|httpProxy|\\w+Secret',
    'server|node|cnames|maxCacheMb|email|\\w+Port|tls|subject\\..*|ourCa|offline|salt|ssh|allowPaths',
    'registries|registrySecrets|tftp|tftpFrom|firewall|uyuni',
    'cluster|role|advertise|sans|drain|leaveOtherCluster|replace|attempts|driver|initNode|newRoot|version',
    'configuration\\.(controller\\..*|backup\\..*|recoverAfter|addressPools|managers\\.drain)',
    'configuration\\.\\w+\\.containers\\.((?!environment\\.).)+\\.(image|volumes|ports|network)',
    'selector|ttl|uses|url|user',
  ].join('|')})$`,
);

/** A request gives only some keys of these. Any other mapping replaces what was there. */
const MERGED = ['labels', 'subject'];

/** `asked` has a request's fields, where null takes a setting away. Without it, the subject is being removed. */
export function changesBetween(current: object | undefined, asked?: object): AuditedChange[] {
  const before = flattened(current ?? {});
  const after = flattened(asked ?? {});
  const isReplaced = (path: string): boolean => {
    const [field = ''] = path.split('.');
    return !asked || (!MERGED.includes(field) && (asked as Record<string, unknown>)[field] !== undefined);
  };
  return [...new Set([...after.keys(), ...[...before.keys()].filter(isReplaced)])].flatMap((field) => {
    const change = { field, before: before.get(field), after: after.get(field) };
    return change.before === change.after ? [] : keptChange(change);
  });
}

export function keptChange({ before, after, ...change }: AuditedChange): AuditedChange {
  const kept = (value: string | undefined): string | undefined =>
    value && (SHOWN.test(change.field) ? splitPassword(value).address.slice(0, 1000) : HIDDEN);
  return { ...change, before: kept(before), after: kept(after) };
}

/** By paths such as "labels.region". A field that is null or empty is there, and has no value. */
function flattened(fields: object, prefix = ''): Map<string, string | undefined> {
  return new Map(
    Object.entries(fields).flatMap(([name, value]: [string, unknown]): [string, string | undefined][] => {
      if (value === undefined) return [];
      if (value instanceof Object && !Array.isArray(value)) return [...flattened(value, `${prefix}${name}.`)];
      const parts = [value ?? []]
        .flat()
        .map((each) => (typeof each === 'string' ? each : JSON.stringify(each)));
      return [[prefix + name, parts.join(', ') || undefined]];
    }),
  );
}
