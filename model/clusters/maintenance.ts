/** When work that restarts a control plane may go ahead. */

import { renewalTime, type Facts } from '../certificates/renewal-policy';
import { invalid } from '../errors';
import { noQuorum } from './entry';
import { quorateManagerOf } from './quorum';
import { managersOf, type ClusterRecord, type Member } from './record';
import type { MemberReport, Reports } from './reports';

/** Why the cluster is not healthy enough to restart a node, or undefined if it is. */
export function healthProblemOf(
  record: ClusterRecord,
  reports: Reports,
  members = record.members,
): string | undefined {
  const manager = quorateManagerOf(record, reports);
  if (!manager || manager.partial) return noQuorum(record);
  const problems = members.flatMap(({ name, id, state }) => {
    const report = reports.get(name);
    const listed = manager.peers.find((each) => each.id === id);
    if (!report) return `${name} does not answer`;
    if (state !== 'settled' || !listed) return `${name} is not in place`;
    const unhealthy = report.components?.filter(({ healthy }) => !healthy).map((each) => each.name) ?? [];
    if (unhealthy.length > 0) return `${name} has trouble with its ${unhealthy.join(' and ')}`;
    return listed.ready && listed.vote !== 'unreachable' ? [] : `the cluster does not hear from ${name}`;
  });
  return problems.length > 0 ? problems.join('; ') : undefined;
}

/** Managers go first, since no kubelet may be newer than an API server. */
export function upgradeOrder(record: ClusterRecord, reports: Reports, version: string): Member[] {
  const [major, minor = 0, patch = 0] = partsOf(version);
  for (const { name } of managersOf(record)) {
    const running = reports.get(name)?.components?.find((each) => each.name === 'API server')?.version ?? '';
    const [fromMajor, fromMinor = 0, fromPatch = 0] = partsOf(running);
    if (fromMajor !== major || minor > fromMinor + 1)
      throw invalid(`version: ${name} runs ${running}, and Kubernetes goes up one minor version at a time`);
    if (minor < fromMinor || (minor === fromMinor && patch < fromPatch))
      throw invalid(`version: ${name} runs ${running}, which is newer`);
  }
  return [...managersOf(record), ...record.members.filter(({ role }) => role === 'agent')];
}

/** Of the certificates in these reports, the one that expires first. */
export function soonestCertificate(reports: Iterable<MemberReport>): Facts | undefined {
  const [soonest] = [...reports]
    .flatMap(({ certificate }) => certificate ?? [])
    .sort((a, b) => a.notAfter - b.notAfter);
  return soonest && { ...soonest, names: [], rightIssuer: true };
}

export function isDue(report: MemberReport | undefined, now: number): boolean {
  const facts = soonestCertificate(report ? [report] : []);
  return facts !== undefined && now >= renewalTime(facts, Infinity);
}

function partsOf(version: string): number[] {
  return version
    .replace(/^v/, '')
    .split('.')
    .map((part) => Number.parseInt(part));
}
