import type { JSX } from 'preact';
import {
  INVITATION_DEFAULTS,
  type IssuedInvitation,
  type ListedInvitation,
  type WaitingHost,
} from '../../../../model/nodes/invitations';
import { formatTime } from '../../../../model/values/text';
import type { Action, Request } from '../forms/action';
import { announce, Warnings } from '../kit/notices';
import { Copyable } from '../kit/taking';
import { counted, named } from '../kit/words';
import { LABELS } from '../systems/actions';
import { HTTP_PROXY } from './actions';

function lineOf({ joinCommand, cloudInit, expiresAt, uses, used, warnings }: IssuedInvitation): JSX.Element {
  return (
    <>
      <Warnings of={warnings} />
      <p>
        Run this on each host. {counted(uses - used, 'more host')} may ask with it, until{' '}
        {formatTime(expiresAt)}.
      </p>
      <Copyable label="Join command" text={joinCommand} />
      <p>Or give new hosts this as their user data for cloud-init.</p>
      <Copyable label="User data" text={cloudInit} />
    </>
  );
}

export const INVITE: Action<IssuedInvitation> = {
  id: 'invite',
  label: 'Invite hosts',
  verb: 'Get the command',
  title: 'Invite hosts',
  about: 'You get one command for many hosts. Each asks to join under its own host name.',
  fields: [
    { name: 'name', label: 'Name', required: true, placeholder: 'spring-rollout', codes: ['Conflict'] },
    { name: 'uses', label: 'How many hosts', flag: '--uses', placeholder: String(INVITATION_DEFAULTS.uses) },
    { name: 'ttl', label: 'Lasts for', flag: '--ttl', placeholder: INVITATION_DEFAULTS.ttl },
    { ...LABELS, hint: 'Each host that is approved gets these.' },
    {
      ...HTTP_PROXY,
      placeholder: 'http://USER@HOST:PORT',
      hint: 'Only if the hosts need one to reach the server.',
    },
    { name: 'httpProxySecret', label: 'Stored secret with its password', flag: '--http-proxy-secret' },
  ],
  requests: [{ route: 'POST /invitations', words: ['node', 'invite'] }],
  show: lineOf,
};

export function showLine({ name }: ListedInvitation): Action<IssuedInvitation> {
  return {
    id: `show/${name}`,
    label: 'Get the command',
    title: `Get the command of ${name}`,
    about: 'It is the same as before. The audit trail notes that you got it.',
    requests: [{ route: 'POST /invitations', input: { name }, words: ['node', 'invite', name] }],
    show: lineOf,
  };
}

export function revoke({ name, waiting }: ListedInvitation): Action {
  return {
    id: `revoke/${name}`,
    label: 'Revoke',
    title: `Revoke the invitation ${name}`,
    about: `Its command stops working${waiting > 0 ? `, and turns away ${counted(waiting, 'waiting host')}` : ''}. Nodes that have joined stay.`,
    destroys: true,
    requests: [
      { route: 'DELETE /invitations/:name', input: { name }, words: ['invitation', 'revoke', name] },
    ],
    done: `${name} is revoked.`,
  };
}

/** Clones ask under one name, so each request names its host's key too. */
function requestsFor(hosts: WaitingHost[], route: Request['route'], verb: string): Request[] {
  return hosts.map(({ name, key }) => ({
    route,
    input: { name, key },
    words: ['node', verb, name, '--key', key],
    subject: name,
  }));
}

export function approve(hosts: WaitingHost[], id: string): Action {
  const names = hosts.map(({ name }) => name);
  return {
    id: `approve/${id}`,
    label: 'Approve',
    title: `Approve ${named(names, 'host')}`,
    about:
      'An approved host becomes a node, and gets the keys of any proxy that is put on it. Approve only hosts that you expect.',
    names,
    requests: requestsFor(hosts, 'POST /join-requests/:name/approval', 'approve'),
    after: () => {
      announce(`${names.join()} is approved, and now joins.`);
    },
  };
}

export function reject(hosts: WaitingHost[], id: string): Action {
  const names = hosts.map(({ name }) => name);
  return {
    id: `reject/${id}`,
    label: 'Reject',
    title: `Reject ${named(names, 'host')}`,
    about: 'A rejected host is turned away, and has taken one use of its invitation.',
    names,
    destroys: true,
    requests: requestsFor(hosts, 'DELETE /join-requests/:name', 'reject'),
    done: `${names.join()} is rejected.`,
  };
}
