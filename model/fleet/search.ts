/** What the search of the list of systems finds. */
import { attempt } from '../errors';
import { selector, selects, type Labels } from '../values/labels';
import { Broken } from '../values/parse';
import { readHostName } from '../values/names';

export interface Searchable {
  /** Its own name, and any other that clients use for it. */
  names: string[];
  /** Its state, its health and the like. */
  words: string[];
  /** Each set is tried by itself, since a cluster has one for each of its nodes. */
  labels: Labels[];
}

/**
 * Every term must hold. One such as `rack=1` or `tier!=test` is read as in a selector, and a URL finds the system that
 * has its host's name. Any other word may be a part of a name, a label, or one of `words`.
 */
export function matcherOf(search: string): (system: Searchable) => boolean {
  const terms = search
    .toLowerCase()
    .replace(/\s*(!=|==?)\s*/g, '$1')
    .split(/[\s,]+/)
    .map((term) => term.replace(/^["']|["']$/g, ''))
    .filter(Boolean);
  const isSelector = (term: string): boolean => selector.safeParse(term).success;
  const chosen = terms.filter(isSelector).join();
  const tests = terms.filter((term) => !isSelector(term)).map(testOf);
  return (system) =>
    (chosen === '' || system.labels.some((labels) => selects(chosen, labels))) &&
    tests.every((test) => test(system));
}

function testOf(term: string): (system: Searchable) => boolean {
  const host = hostIn(term);
  return ({ names, words, labels }) => {
    if (host !== undefined && names.includes(host)) return true;
    const pairs = labels.flatMap((each) => Object.entries(each).map((label) => label.join('=')));
    return [...names, ...words, ...pairs].some((text) => text.includes(term));
  };
}

/** The host's name in a URL, with or without its scheme, in the form in which names are stored. */
function hostIn(term: string): string | undefined {
  const url = attempt(() => new URL(term.includes('://') ? term : `http://${term}`));
  const host = url && readHostName(url.hostname);
  return host instanceof Broken ? undefined : host;
}
