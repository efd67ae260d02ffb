import type { Action } from '../forms/action';
import type { Field } from '../forms/fields';
import { named } from '../kit/words';

const HOW: Field[] = [
  {
    name: 'only',
    label: 'What to upgrade',
    kind: 'choice',
    flag: '--only',
    choices: {
      '': { label: 'Workers and proxies' },
      node: { label: 'Workers' },
      proxy: { label: 'Proxies' },
    },
  },
  { name: 'dryRun', label: 'Only list what is behind', kind: 'checkbox', flag: '--dry-run' },
];

const WAVES: Field[] = [
  {
    name: 'canary',
    label: 'Canary',
    flag: '--canary',
    suggests: 'node',
    hint: 'The node to go first. Without one, Beachhead chooses.',
  },
  { name: 'wave', label: 'Nodes in a wave', flag: '--wave', placeholder: '10' },
];

const ABOUT =
  "Brings workers and proxies to the server's images, each in its site's window. One node goes first, and a failure halts the rest.";

export function upgrade(nodes: string[]): Action {
  return {
    id: 'upgrade',
    label: 'Upgrade',
    title: `Upgrade ${named(nodes, 'node')}`,
    about: ABOUT,
    names: nodes,
    fields: nodes.length > 1 ? [...WAVES, ...HOW] : HOW,
    requests: [{ route: 'POST /upgrades', input: { nodes }, words: ['upgrade', ...nodes] }],
  };
}

export const UPGRADE_ALL: Action = {
  id: 'upgrade-all',
  label: 'Upgrade all',
  title: 'Upgrade all nodes',
  about: ABOUT,
  fields: [...WAVES, ...HOW],
  requests: [{ route: 'POST /upgrades', input: { all: true }, words: ['upgrade', '--all'] }],
};

export const UPGRADE_SOME: Action = {
  id: 'upgrade-some',
  label: 'Upgrade by labels',
  verb: 'Upgrade',
  title: 'Upgrade the nodes that have some labels',
  about: ABOUT,
  fields: [
    {
      name: 'selector',
      label: 'Labels',
      flag: '--selector',
      required: true,
      placeholder: 'region=north,tier!=test',
      hint: 'Those of a node, or of a proxy on it.',
    },
    ...WAVES,
    ...HOW,
  ],
  requests: [{ route: 'POST /upgrades', words: ['upgrade'] }],
};
