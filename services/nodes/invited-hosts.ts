/** The requests of invited hosts: how one is recorded, approved and rejected. */
import type { Fleet } from '../../adapters/store/fleet';
import { BeachheadError } from '../../model/errors';
import {
  chooseHost,
  refusalOfHost,
  refusalOfNewUse,
  waitingAmong,
  type WaitingRequest,
} from '../../model/nodes/approval';
import {
  shownKey,
  type AskingHost,
  type HostApproval,
  type HostChoice,
  type HostRecord,
  type InvitationRecord,
  type WaitingHost,
} from '../../model/nodes/invitations';
import { joinRequest } from '../../model/nodes/join';
import type { NodeName } from '../../model/values/names';
import { isUnknownNode } from '../fleet/unknown-sites';
import type { Services } from '../services';

/** The steps of `askToJoin` and `approveNode`. */
export const invitedHosts = ({ fleet }: Services) =>
  ({
    /** The caller holds the invitation's lock, so no other server counts its uses meanwhile. */
    async recordAskingHost(host: AskingHost): Promise<void> {
      if ((await checkAskingHost(fleet, host)) === 'recorded') return;
      const askedAt = new Date().toISOString();
      await fleet.invitations.putHost({ format: 1, ...host, askedAt, state: 'waiting' });
    },

    /** Creates the node, bound to the host's key. The caller holds the node's lock, so the name stays free meanwhile. */
    async admitInvitedHost({
      approval,
      join,
      incarnation,
    }: {
      approval: HostApproval;
      join: { operation: string; invitation: string };
      incarnation: string;
    }): Promise<void> {
      const { name, keyDigest } = approval;
      const host = await fleet.invitations.host(approval);
      if ((await fleet.nodes.getIfSound(name))?.join.invitation !== join.invitation) {
        await fleet.hold.refuse('Conflict');
        if (await isTaken(fleet, name)) throw nameTaken(name);
        const invitation = await fleet.invitations.records.get(approval.invitation);
        if (!invitation || host?.state !== 'waiting' || host.name !== name)
          throw new BeachheadError('Conflict', `That host is no longer waiting to join as ${name}.`);
        const { labels, httpProxy, httpProxySecret } = invitation;
        await fleet.nodeSettings.put(name, { format: 1, labels });
        await fleet.nodes.put(name, {
          format: 1,
          name,
          identity: { incarnation, keyDigest, invitation: join.invitation },
          join: { ...join, request: joinRequest.parse({ name, httpProxy, httpProxySecret }), state: 'open' },
        });
      }
      if (host) await fleet.invitations.putHost({ ...host, state: 'approved' });
    },
  }) as const;

/** Throws what the host is to be told, unless it may wait. */
export async function checkAskingHost(fleet: Fleet, host: AskingHost): Promise<'recorded' | 'unrecorded'> {
  const [invitation, earlier, nameIsTaken] = await Promise.all([
    fleet.invitations.records.get(host.invitation),
    fleet.invitations.host(host),
    isTaken(fleet, host.name),
  ]);
  const refusal =
    refusalOfHost(host.name, { invitation, earlier, nameIsTaken }) ??
    (invitation && !earlier
      ? refusalOfNewUse(invitation, await fleet.invitations.usesOf(invitation.id), Date.now())
      : undefined);
  if (refusal) throw refusal;
  return earlier?.name === host.name ? 'recorded' : 'unrecorded';
}

/** After a restore, a node that runs may be missing from the records. Its name is not free either. */
async function isTaken(fleet: Fleet, name: NodeName): Promise<boolean> {
  return (await fleet.nodes.has(name)) || isUnknownNode(fleet, name);
}

function nameTaken(name: string): BeachheadError {
  return new BeachheadError(
    'Conflict',
    `There is a node named ${name}, and an invitation never takes over a node. Give the host another host name.`,
  );
}

/** Which invitations a caller may see. */
export type Visible = (invitation: InvitationRecord) => boolean;

export async function waitingRequests(fleet: Fleet, visible: Visible): Promise<WaitingRequest[]> {
  const invitations = (await fleet.invitations.records.all()).filter(visible);
  const hosts = invitations.length > 0 ? await fleet.invitations.allHosts('exact') : [];
  // The nodes may be many, so they are listed only if a host may be waiting.
  const nodes = new Set(hosts.some(({ state }) => state === 'waiting') ? await fleet.nodes.names() : []);
  return waitingAmong(hosts, invitations, nodes).sort(
    ({ host: a }, { host: b }) => a.name.localeCompare(b.name) || a.askedAt.localeCompare(b.askedAt),
  );
}

export function viewOfRequest({ host, invitation }: WaitingRequest): WaitingHost {
  const { name, keyDigest, address, interfaces, askedAt } = host;
  const { labels } = invitation;
  return {
    name,
    key: shownKey(keyDigest),
    invitation: invitation.name,
    labels,
    address,
    interfaces,
    askedAt,
  };
}

export async function findHost(
  fleet: Fleet,
  choice: HostChoice,
  visible: Visible,
): Promise<[HostRecord, ...HostRecord[]]> {
  const waiting = await waitingRequests(fleet, visible);
  return chooseHost(
    waiting.map(({ host }) => host),
    choice,
  );
}

export async function rejectHost(fleet: Fleet, choice: HostChoice, visible: Visible): Promise<HostRecord> {
  const requests = await findHost(fleet, choice, visible);
  for (const host of requests) await fleet.invitations.putHost({ ...host, state: 'rejected' });
  const [host] = requests;
  // A rejection takes no lock, so an approval may have overtaken it.
  if ((await fleet.nodes.getIfSound(host.name))?.identity?.keyDigest !== host.keyDigest) return host;
  throw new BeachheadError(
    'Conflict',
    `${host.name} was approved a moment ago. Shut it out with "beachhead node remove ${host.name}".`,
  );
}
