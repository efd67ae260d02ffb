/** What a caller with a selector sees of the audit trail. */
import { namesIn, type AuditEntry } from './audit';
import { HIDDEN } from './audited-changes';
import type { Scope } from './scope';

/** A token or a secret may have a site's name. */
const ABOUT_SITES =
  /^\w+ \/api\/v1\/(nodes|proxies|proxy-imports|clusters|commands|warmings|purges|renewals|revocations|upgrades|fleet)\b/;

const KINDS = ['node', 'proxy', 'cluster'];

/** Gives nothing for an entry that concerns none of the caller's sites, and otherwise the part that does. */
export function partWithin(scope: Scope, caller: string, entry: AuditEntry): AuditEntry | undefined {
  if (scope.selector === undefined) return entry;
  const { nodes, proxies, clusters } = scope.layout;
  const isOwn = (name = ''): boolean => KINDS.some((kind) => scope.has({ kind, name }));
  const isOthers = (name = ''): boolean =>
    [nodes, proxies, clusters].some((all) => all.has(name)) && !isOwn(name);

  const isByCaller = entry.token === caller;
  const named = namesIn({ ...entry, sites: [] });
  if (named.some(isOthers)) return undefined;
  if (!isByCaller && !(ABOUT_SITES.test(entry.request) && namesIn(entry).some(isOwn))) return undefined;
  const shown = (value: string | undefined): string | undefined => (isOthers(value) ? HIDDEN : value);
  return {
    ...entry,
    sites: entry.sites?.filter(isOwn),
    changes: entry.changes
      ?.filter(({ subject }) => subject === undefined || isOwn(subject))
      .map((each) => ({ ...each, before: shown(each.before), after: shown(each.after) })),
  };
}
