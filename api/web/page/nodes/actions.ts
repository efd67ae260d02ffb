import { BeachheadError, hasCode } from '../../../../model/errors';

import type { AccessFields } from '../../../../model/nodes/access';
import type { JoinLineView, NodeView } from '../../../../model/views';
import { addressOf, pathOf } from '../data/addresses';
import { call } from '../data/api';
import { goTo } from '../data/navigation';
import { personal } from '../data/session';
import type { Action } from '../forms/action';
import type { Field } from '../forms/fields';
import { pairsOf } from '../kit/words';
import { LABELS, remove } from '../systems/actions';

export type Node = NodeView & AccessFields;

/** The join commands that this tab has been given, by node. They are secrets, so a reload forgets them. */
export const joinCommands = personal<ReadonlyMap<string, JoinLineView>>(() => new Map());

function showJoinCommand(invitation: JoinLineView): void {
  joinCommands.set(new Map(joinCommands.get()).set(invitation.name, invitation));
  goTo(addressOf('node', invitation.name));
}

const TTL: Field = {
  name: 'ttl',
  label: 'The command lasts for',
  flag: '--ttl',
  placeholder: '1h',
  hint: 'Give a time such as 14d for a host that is being shipped.',
};

export const HTTP_PROXY: Field = {
  name: 'httpProxy',
  label: 'HTTP proxy',
  flag: '--http-proxy',
  secret: true,
  placeholder: 'http://USER:PASSWORD@HOST:PORT',
  hint: 'Only if the host needs one to reach the server.',
};

/** The API would start another join: one that holds a live node's lock, or ends a command that has been handed out. */
async function refuseTaken({ name }: Record<string, unknown>): Promise<void> {
  const node = await call<NodeView>('GET', pathOf`/nodes/${String(name)}`).catch((error: unknown) => {
    if (!hasCode(error, 'NotFound')) throw error;
  });
  if (!node || node.state === 'failed') return;
  const advice =
    node.state === 'joining'
      ? `waits for its host already. Choose another name, or use "beachhead node token ${node.name}".`
      : `has joined already. Choose another name. If its host is rebuilt, dead or stolen, use "beachhead node add ${node.name} --replace".`;
  throw new BeachheadError('Conflict', `${node.name} ${advice}`);
}

export const ADD_NODE: Action<JoinLineView> = {
  id: 'add',
  label: 'Get its join command',
  title: 'Add node',
  fields: [
    { name: 'name', label: 'Name', required: true, placeholder: 'shop1', codes: ['Conflict'] },
    TTL,
    { ...HTTP_PROXY, group: 'Network' },
    {
      name: 'cluster',
      label: 'Cluster',
      flag: '--cluster',
      suggests: 'cluster',
      codes: ['NotFound'],
      group: 'Cluster',
    },
    {
      name: 'role',
      label: 'Role',
      kind: 'choice',
      flag: '--role',
      choices: { '': { label: 'Automatic' }, agent: { label: 'Agent' }, manager: { label: 'Manager' } },
      group: 'Cluster',
    },
  ],
  requests: [{ route: 'POST /nodes', words: ['node', 'add'] }],
  check: refuseTaken,
  after: showJoinCommand,
};

export function joinAgain({ name, joinedAt }: Node): Action<JoinLineView> {
  return {
    id: 'join',
    label: joinedAt ? 'Join again' : 'Get a join command',
    verb: 'Get the command',
    title: `Get a join command for ${name}`,
    about: joinedAt
      ? `${name} has joined already. Other changes to it wait until the command has been run there, or the join is cancelled.`
      : 'If its join has ended, this starts another.',
    requests: [{ route: 'POST /nodes/:name/token', input: { name }, words: ['node', 'token', name] }],
    after: showJoinCommand,
  };
}

export function replace({ name }: Node): Action<JoinLineView> {
  return {
    id: 'replace',
    label: 'Replace',
    title: `Replace the host of ${name}`,
    about:
      'The present host and its proxies are shut out at once, and cannot be let back in. You get a join command for the new host, which takes over the proxies.',
    destroys: true,
    confirmWith: name,
    fields: [TTL, HTTP_PROXY],
    requests: [
      { route: 'POST /nodes', input: { name, replace: true }, words: ['node', 'add', name, '--replace'] },
    ],
    after: showJoinCommand,
  };
}

export function change({ name, labels, bandwidth, window }: Node): Action {
  return {
    id: 'change',
    label: 'Change',
    verb: 'Save',
    title: `Change ${name}`,
    fields: [
      LABELS,
      {
        name: 'bandwidth',
        label: 'Bandwidth',
        flag: '--bandwidth',
        removable: true,
        placeholder: '2Mbit',
        hint: 'The most that fetching images may take.',
      },
      {
        name: 'window',
        label: 'Window',
        flag: '--window',
        removable: true,
        placeholder: '22:00-05:00 Europe/Berlin',
        hint: 'When it may be upgraded.',
      },
    ],
    initial: { labels: pairsOf(labels).join(', '), bandwidth, window },
    requests: [{ route: 'PATCH /nodes/:name', input: { name }, words: ['node', 'set', name] }],
    done: `${name} is changed.`,
  };
}

export function removeNode({ name }: Node, isInCluster: boolean): Action {
  const destroyed: Field = {
    name: 'destroyed',
    label: 'Its host will never run again',
    kind: 'checkbox',
    flag: '--destroyed',
    hint: 'Needed only for a manager that was lost in a recovery.',
  };
  return remove([{ kind: 'node', name }], isInCluster ? [destroyed] : []);
}
