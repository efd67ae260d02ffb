/**
 * Keeps the names of other sites out of what a caller with a selector reads. Routes choose the rows of their answers,
 * but a sentence from a workflow or an engine may name anything, such as the proxy that holds a port.
 */
import type { Scope } from './scope';

const MASK = '(another site)';

const SENTENCES = new Set([
  'message',
  'reason',
  'warning',
  'warnings',
  'note',
  'failure',
  'healthReason',
  'attention',
  'trouble',
  'log',
]);

/** A name that `asked` has is left as it is. Masking the echo of a guess would confirm that guess. */
export function maskedText(scope: Scope, asked = ''): (text: string) => string {
  let hidden: Set<string> | undefined;
  const maskWord = (word: string): string => {
    hidden ??= hiddenNames(scope);
    // A container's name ends in its proxy's, after a hyphen.
    const endings = word.split('-').map((_, at, parts) => parts.slice(at).join('-'));
    const name = endings.find((each, at) => hidden?.has(each) && (at === 0 || each.includes('.')));
    return name === undefined || asked.includes(name) ? word : MASK;
  };
  return (text) => (scope.selector === undefined ? text : text.replace(/\w([\w.-]{0,300}\w)?/g, maskWord));
}

/** Masks the sentences in an answer. Its other fields stay exact, since programs and forms send them back. */
export function masked(scope: Scope, answer: unknown, asked = ''): unknown {
  const mask = maskedText(scope, asked);
  const walk = (value: unknown, isSentence: boolean): unknown => {
    if (typeof value === 'string') return isSentence ? mask(value) : value;
    if (Array.isArray(value)) return value.map((each) => walk(each, isSentence));
    if (typeof value !== 'object' || value === null) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, each]) => [key, walk(each, SENTENCES.has(key))]),
    );
  };
  return walk(answer, false);
}

function hiddenNames(scope: Scope): Set<string> {
  const { own, others } = scope.proxyNames;
  const hidden = new Set(others.served);
  const known = [...own.served, ...own.parents];
  for (const [kind, names] of [
    ['node', scope.layout.nodes.keys()],
    ['cluster', scope.layout.clusters.keys()],
  ] as const)
    for (const name of names) {
      if (scope.has({ kind, name })) known.push(name);
      else hidden.add(name);
    }
  // These are in the settings of the caller's own proxies.
  for (const proxy of scope.layout.proxies.values())
    if (proxy?.node !== undefined && scope.admitsProxy(proxy)) known.push(proxy.node);
  for (const name of known) hidden.delete(name);
  return hidden;
}
