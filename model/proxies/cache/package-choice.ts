/**
 * Which packages clients would install. A client's installed packages are not known, so this is no solver: it takes the
 * newest of everything, and adds each older version that a solver could need.
 */
import { isWanted } from './architectures';
import type { Candidate, Comparison, Relation } from './listings';
import { debianOrder, rpmOrder, withoutRelease } from './package-versions';

export type Format = 'rpm' | 'deb';

const ORDERS = { rpm: rpmOrder, deb: debianOrder };

/** The results of a version order that each comparison accepts. */
const ACCEPTS: Record<Comparison, number[]> = { '<': [-1], '<=': [-1, 0], '=': [0], '>=': [0, 1], '>': [1] };

/** What would avoid a conflict. A conflict with every version cannot be avoided by choosing one. */
export function avoiding(conflict: Relation): Relation[] {
  if (!conflict.comparison) return [];
  const opposites = { '<': ['>='], '<=': ['>'], '=': ['<', '>'], '>=': ['<'], '>': ['<='] } as const;
  return opposites[conflict.comparison].map((comparison) => ({ ...conflict, comparison }));
}

/**
 * Each list is one repository's, or one component's. A client may have any of them, with any priorities, so a version in
 * one list never stands in for a version in another. Dependencies are followed across them all.
 */
export function choosePackages(
  lists: Candidate[][],
  format: Format,
  architectures: string[] | undefined,
): Set<Candidate> {
  const choice = new Choice(lists, format, architectures);
  for (const list of lists) {
    const wanted = list.filter(({ architecture }) => isWanted(architecture, architectures));
    const rivals = groupsOf(wanted, ({ name, architecture, vendor, streams }) =>
      (streams ?? ['']).map((stream) => [name, architecture, vendor, stream].join(' ')),
    );
    for (const versions of rivals) choice.addNewest(versions);
  }
  return choice.withDependencies();
}

class Choice {
  private readonly chosen = new Set<Candidate>();
  private readonly listOf = new Map<Candidate, number>();
  /** For each name that some package asks for: the forms in which it is provided, and by which packages. */
  private readonly providers = new Map<string, Map<Relation, Candidate[]>>();
  private readonly met = new Map<Relation, boolean>();

  constructor(
    lists: Candidate[][],
    private readonly format: Format,
    private readonly architectures: string[] | undefined,
  ) {
    for (const { requires, wishes } of lists.flat())
      for (const { name } of [...requires, ...wishes])
        if (!this.providers.has(name)) this.providers.set(name, new Map());
    for (const [index, list] of lists.entries()) {
      for (const candidate of list) {
        this.listOf.set(candidate, index);
        const { name, version, provides } = candidate;
        for (const provided of [{ name, comparison: '=', version } as const, ...provides]) {
          const forms = this.providers.get(provided.name);
          if (forms) append(forms, provided, candidate);
        }
      }
    }
  }

  addNewest(versions: Candidate[]): void {
    const newest = this.newestOf(versions);
    for (const candidate of newest) this.chosen.add(candidate);
    if (this.format === 'deb' || versions.length === newest.length) return;

    // Where the newest cannot be installed, dnf and zypper take an older one. apt does not.
    const unmet = new Set(newest.flatMap((candidate) => this.unmetBy(candidate)));
    if (unmet.size === 0) return;
    const easier = versions.filter((candidate) => {
      const own = new Set(this.unmetBy(candidate));
      return own.size < unmet.size && [...own].every((relation) => unmet.has(relation));
    });
    for (const candidate of this.newestOf(easier)) this.chosen.add(candidate);
  }

  withDependencies(): Set<Candidate> {
    const followed = new Set<Relation>();
    // A set's iterator also visits what is added on the way.
    for (const { requires, wishes } of this.chosen) {
      for (const relation of [...requires, ...wishes]) {
        if (!followed.has(relation)) this.addProviders(relation);
        followed.add(relation);
      }
    }
    return this.chosen;
  }

  private addProviders(relation: Relation): void {
    const all = this.providersOf(relation);
    const wanted = all.filter(({ architecture }) => isWanted(architecture, this.architectures));
    const seenTogether = groupsOf(wanted.length > 0 ? wanted : all, (each) =>
      (each.streams ?? ['']).map((stream) => [this.listOf.get(each), each.architecture, stream].join(' ')),
    );
    for (const group of seenTogether) {
      // A client prefers the package of that very name to one that only provides it.
      const named = group.filter(({ name }) => name === relation.name);
      const preferred = named.length > 0 ? named : group;
      for (const versions of groupsOf(preferred, ({ name }) => [name]))
        for (const candidate of this.newestOf(versions)) this.chosen.add(candidate);
    }
  }

  private unmetBy({ requires }: Candidate): Relation[] {
    return requires.filter((relation) => {
      if (!this.met.has(relation)) this.met.set(relation, this.providersOf(relation).length > 0);
      return !this.met.get(relation);
    });
  }

  private providersOf(wanted: Relation): Candidate[] {
    const forms = [...(this.providers.get(wanted.name) ?? [])];
    return forms.flatMap(([provided, candidates]) => (this.meets(provided, wanted) ? candidates : []));
  }

  private meets(provided: Relation, wanted: Relation): boolean {
    if (!wanted.comparison) return true;
    // For rpm, a capability with no version has every version. For dpkg it has none.
    if (provided.comparison !== '=') return this.format === 'rpm';
    const versions = [provided.version, wanted.version];
    const anyRelease = this.format === 'rpm' && versions.some((each) => each === withoutRelease(each));
    const [a = '', b = ''] = anyRelease ? versions.map(withoutRelease) : versions;
    return ACCEPTS[wanted.comparison].includes(ORDERS[this.format](a, b));
  }

  /** More than one if a version is listed twice, since a client may take either file. */
  private newestOf(versions: Candidate[]): Candidate[] {
    let newest: Candidate[] = [];
    for (const candidate of versions) {
      const order = newest[0] ? ORDERS[this.format](candidate.version, newest[0].version) : 1;
      if (order > 0) newest = [candidate];
      else if (order === 0) newest.push(candidate);
    }
    return newest;
  }
}

function groupsOf(all: Candidate[], keysOf: (candidate: Candidate) => string[]): Iterable<Candidate[]> {
  const groups = new Map<string, Candidate[]>();
  for (const candidate of all) for (const key of keysOf(candidate)) append(groups, key, candidate);
  return groups.values();
}

function append<Key>(groups: Map<Key, Candidate[]>, key: Key, candidate: Candidate): void {
  const group = groups.get(key);
  if (group) group.push(candidate);
  else groups.set(key, [candidate]);
}
