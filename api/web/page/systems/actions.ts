/** Actions that nodes and proxies have in common, for one of them or for a selection. */
import type { System } from '../../../../model/fleet/systems';
import type { Action, Request } from '../forms/action';
import type { Field } from '../forms/fields';
import { counted, named } from '../kit/words';

export type Named = Pick<System, 'kind' | 'name'>;

export const LABELS: Field = {
  name: 'labels',
  label: 'Labels',
  kind: 'labels',
  flag: '--label',
  placeholder: 'region=north, tier=test',
  hint: 'Searches, selectors and tokens choose sites by these.',
};

const namesOf = (systems: Named[]): string[] => systems.map(({ name }) => name);

function requestFor({ kind, name }: Named, method: 'PATCH' | 'DELETE', verb: string): Request {
  const words = [kind, verb, name];
  return kind === 'node'
    ? { route: `${method} /nodes/:name`, input: { name }, words, subject: name }
    : { route: `${method} /proxies/:fqdn`, input: { fqdn: name }, words, subject: name };
}

export function label(systems: Named[]): Action {
  const names = namesOf(systems);
  return {
    id: 'label',
    label: 'Label',
    title: `Label ${named(names, 'system')}`,
    names,
    fields: [
      { ...LABELS, required: true, hint: 'Their other labels stay. "tier-" takes the label tier away.' },
    ],
    requests: systems.map((each) => requestFor(each, 'PATCH', 'set')),
    done: `${named(names, 'system')} has its new labels.`,
  };
}

const LOSSES = {
  node: 'A removed node is shut out for good and leaves its cluster. Its proxies are left with no node.',
  proxy: 'A removed proxy stops serving its clients, and its container and cache are deleted.',
};

export function remove(systems: Named[], fields: Field[] = []): Action {
  const names = namesOf(systems);
  const losses = Object.entries(LOSSES).filter(([kind]) => systems.some((each) => each.kind === kind));
  return {
    id: 'remove',
    label: 'Remove',
    title: `Remove ${named(names, 'system')}`,
    about: `${losses.map(([, loss]) => loss).join(' ')} This cannot be undone.`,
    names,
    destroys: true,
    confirmWith: names.length === 1 ? names.join() : counted(names.length, 'system').replace(',', ''),
    fields,
    requests: systems.map((each) => requestFor(each, 'DELETE', 'remove')),
  };
}
