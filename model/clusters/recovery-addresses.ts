/** The addresses at which a recovered cluster will be found. */

import { BeachheadError } from '../errors';
import { isAddress } from '../values/names';
import type { Backup } from './backups';
import { DRIVERS } from './drivers';
import { endpointOfCluster } from './kubeadm-file';
import { managersOf, memberOf, namesOf, requireMember, type ClusterRecord, type Member } from './record';
import type { Examination, Move } from './reports';

interface Facts {
  record: ClusterRecord;
  examinations: ReadonlyMap<string, Examination>;
  backup?: Backup;
}

/**
 * A worker reports no move from before it first ran. The host's addresses show that too, unless somebody chose the
 * advertised one, which may then be a NAT's.
 */
export function moveOf(
  record: ClusterRecord,
  { settings }: Member,
  found: Examination | undefined,
): Move | undefined {
  const from = found?.held?.address;
  if (!found || found.moved) return found?.moved;
  const chosen = record.adopted === true || settings.advertise === from;
  return from === undefined || chosen || found.addresses.includes(from) ? undefined : { from };
}

/** The change of address that the survivor needs, if any. Without it, the cluster would take writes and no joins. */
export function planMove(facts: Facts, survivor: string): { from: string; to: string } | undefined {
  const { record, examinations, backup } = facts;
  const member = requireMember(record, survivor);
  const { advertise } = member.settings;
  const found = examinations.get(survivor);
  const { addresses = [], defaultAddress } = found ?? {};
  const isElsewhere = (address: string): boolean =>
    DRIVERS[record.driver].stateHoldsAddress && address !== advertise && !addresses.includes(address);
  const move: Move | undefined = backup
    ? isElsewhere(backup.address)
      ? { from: backup.address }
      : undefined
    : moveOf(record, member, found);
  if (!move) return undefined;

  const { from } = move;
  const to = advertise ?? move.to ?? addresses.find((each) => each === member.address) ?? defaultAddress;
  if (to === undefined || to === from)
    throw refusal(
      `${survivor} does not have the address ${from}, at which other nodes would look for it. Give it that address, or name another with ` +
        `"beachhead cluster join ${record.name} ${survivor} --advertise ${move.to ?? 'ADDRESS'} --no-wait", and run this again.`,
    );
  checkEndpoint(facts, survivor, from, to);
  return { from, to };
}

/** A survivor that has moved is reset and initialised again, which fails unless the endpoint leads to it. */
function checkEndpoint({ record, examinations }: Facts, survivor: string, from: string, to: string): void {
  if (!record.configuration.kubeadm) return;
  const { host } = endpointOfCluster(record.configuration.kubeadm);
  const { endpointAddresses = [] } = examinations.get(survivor) ?? {};
  const useless = [from, ...managersOf(record).map(({ address }) => address)].filter((each) => each !== to);
  if (endpointAddresses.some((each) => !useless.includes(each))) return;
  const remedy = isAddress(host) ? `Give ${survivor} the address ${host}` : `Repoint it to ${to}`;
  throw refusal(
    `${survivor} has moved from ${from} to ${to}, and the endpoint ${host} does not lead there. ${remedy}, and run this again.`,
  );
}

/** Advice on repointing kubeadm's control plane endpoint, through which every kubelet and every join goes. */
export function endpointAdvice(
  { record, examinations }: Facts,
  survivor: string,
  lost: Member[],
  movedTo: string | undefined,
): string[] {
  if (!record.configuration.kubeadm) return [];
  const { host } = endpointOfCluster(record.configuration.kubeadm);
  const { endpointAddresses = [], addresses = [] } = examinations.get(survivor) ?? {};
  if (endpointAddresses.length > 0 && endpointAddresses.every((each) => addresses.includes(each))) return [];
  const target = `${survivor} (${movedTo ?? memberOf(record, survivor)?.address ?? addresses.join(' or ')})`;
  // The other managers are reset during the recovery, so an endpoint that leads to them stops working too.
  const behind = managersOf(record).filter(
    ({ name, address = '' }) => name !== survivor && endpointAddresses.includes(address),
  );
  if (behind.length === 0) {
    const rest = lost.length > 0 ? `, and not to ${namesOf(lost).join(', ')} until they have rejoined` : '';
    return [`See that the endpoint ${host} leads to ${target}${rest}.`];
  }
  const remedy = isAddress(host) ? `Give that address to ${target}` : `Repoint it to ${target}`;
  return [
    `The endpoint ${host} leads to ${namesOf(behind).join(', ')}. ${remedy}, or no other node can follow.`,
  ];
}

export function refusal(message: string): BeachheadError {
  return new BeachheadError('RecoveryRefused', message);
}
