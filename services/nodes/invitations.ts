/** Makes, lists and ends invitations. */
import { randomBytes } from 'node:crypto';
import type { Fleet } from '../../adapters/store/fleet';
import { BeachheadError } from '../../model/errors';
import { hasTermsOf, stateOfInvitation } from '../../model/nodes/approval';
import {
  INVITATION_DEFAULTS,
  type InvitationForm,
  type InvitationRecord,
  type ListedInvitation,
} from '../../model/nodes/invitations';
import { withLabelChanges } from '../../model/values/labels';
import { DAY, millisecondsOf } from '../../model/values/quantities';
import { waitingRequests, type Visible } from './invited-hosts';
import { checkSecretsOf } from './join-tokens';

/** How long after its end an invitation stays, for the hosts that asked in time. */
const KEPT_FOR = 90 * DAY;

/** Gives the invitation of that name if there is one, so that its line can be shown again. */
export async function openInvitation(
  fleet: Fleet,
  form: InvitationForm,
  visible: Visible,
): Promise<InvitationRecord> {
  const { name, uses = INVITATION_DEFAULTS.uses, ttl = INVITATION_DEFAULTS.ttl, labels = {} } = form;
  const existing = (await fleet.invitations.records.all()).find((each) => each.name === name);
  if (existing) {
    const isLive = Date.now() < Date.parse(existing.expiresAt);
    if (isLive && visible(existing) && hasTermsOf(existing, form)) return existing;
    throw new BeachheadError(
      'Conflict',
      `There is an invitation named ${name}, ${isLive ? 'with other terms' : 'which has expired'}. ` +
        `Choose another name, or run "beachhead invitation revoke ${name}" first.`,
    );
  }
  const record: InvitationRecord = {
    format: 1,
    id: randomBytes(8).toString('hex'),
    name,
    uses,
    ttl,
    expiresAt: new Date(Date.now() + millisecondsOf(ttl)).toISOString(),
    labels: withLabelChanges({}, labels),
    httpProxy: form.httpProxy,
    httpProxySecret: form.httpProxySecret,
  };
  if (!visible(record))
    throw new BeachheadError('Refused', 'labels: must match your selector, since the hosts get them');
  await checkSecretsOf(record, fleet.secrets);
  await fleet.invitations.records.put(record.id, record);
  return record;
}

export async function listInvitations(fleet: Fleet, visible: Visible): Promise<ListedInvitation[]> {
  const [records, waiting] = await Promise.all([
    fleet.invitations.records.all(),
    waitingRequests(fleet, visible),
  ]);
  const views = records.filter(visible).map(async (record) => {
    const { id, name, uses, expiresAt, labels, httpProxy, httpProxySecret } = record;
    const used = await fleet.invitations.usesOf(id);
    return {
      name,
      state: stateOfInvitation(record, used, Date.now()),
      uses,
      used,
      waiting: waiting.filter(({ invitation }) => invitation.id === id).length,
      expiresAt,
      labels,
      httpProxy,
      httpProxySecret,
    };
  });
  return (await Promise.all(views)).sort((a, b) => a.name.localeCompare(b.name));
}

/** Gives the names of the hosts that were still waiting. Two servers may each have made one of a name, so all go. */
export async function revokeInvitation(fleet: Fleet, name: string, visible: Visible): Promise<string[]> {
  const isMeant: Visible = (each) => each.name === name && visible(each);
  const records = (await fleet.invitations.records.all()).filter(isMeant);
  if (records.length === 0)
    throw new BeachheadError(
      'NotFound',
      `There is no invitation named ${name}. See "beachhead invitation list".`,
    );
  const waiting = await waitingRequests(fleet, isMeant);
  for (const record of records) {
    await fleet.revocations.addCredential('invitation', record.id, `the invitation ${name} was revoked`);
    await fleet.invitations.delete(record);
  }
  return waiting.map(({ host }) => host.name);
}

/** Also deletes the requests that a revocation which was cut short has left. */
export async function deleteOldInvitations({ invitations }: Fleet): Promise<void> {
  const used = (await invitations.allHosts('exact')).map(({ invitation }) => invitation);
  for (const id of new Set([...used, ...(await invitations.records.names())])) {
    const record = await invitations.records.get(id);
    if (!record || Date.now() > Date.parse(record.expiresAt) + KEPT_FOR) await invitations.delete({ id });
  }
}
