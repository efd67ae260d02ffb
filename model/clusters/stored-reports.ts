/** What is true of a cluster now, by reports that its members sent at different times. */

import { CHECK_IN_INTERVAL } from '../nodes/contact';
import { hasQuorum, LEADER_LOST_AFTER, quorateManagerOf, voteOf } from './quorum';
import { requireMember, type ClusterRecord, type Member } from './record';
import type { MemberReport, Reports } from './reports';
import { viewOfCluster, type ClusterView } from './views';

const OVERDUE_AFTER = 1.25 * CHECK_IN_INTERVAL;
const EXPIRED_AFTER = 3 * CHECK_IN_INTERVAL;

export interface StoredReport {
  /** When the server received it. */
  at: number;
  enrolledAt: number;
  report: MemberReport;
}

/** By node name. It may hold the reports of other clusters' nodes. */
export type StoredReports = ReadonlyMap<string, StoredReport | undefined>;

type Received = StoredReport & { member: Member };

export function viewFromStoredReports(
  record: ClusterRecord,
  stored: StoredReports,
  now: number,
): ClusterView {
  const reports = currentReports(record, stored, now);
  // Of managers that are equally able the first is chosen, so put the one with the newest list of nodes first.
  const members = [...reports.keys()].map((name) => requireMember(record, name));
  return viewOfCluster(record, reports, quorateManagerOf({ ...record, members }, reports));
}

/** Each member's last report, however old, unless it is from before the member's present enrolment. */
export function lastReports({ members }: ClusterRecord, stored: StoredReports): Received[] {
  return members.flatMap((member) => {
    const last = stored.get(member.name);
    return last?.enrolledAt === member.enrolledAt ? { ...last, member } : [];
  });
}

/** The reports that have neither expired nor been contradicted, the newest first. */
export function currentReports(record: ClusterRecord, stored: StoredReports, now: number): Reports {
  const recent = lastReports(record, stored)
    .filter(({ at }) => now - at < EXPIRED_AFTER)
    .sort((a, b) => b.at - a.at);
  return new Map(
    recent
      .filter((claim) => !recent.some((other) => contradicts(record, other, claim, now)))
      .map(({ member, report }) => [member.name, report]),
  );
}

/**
 * Whether a manager has lost the quorum that an older report counts it in. A manager that is cut off cannot take its
 * claim back, whereas one that keeps quorum without the other reports that change within seconds.
 */
function contradicts(record: ClusterRecord, newer: Received, claim: Received, now: number): boolean {
  const { leaderlessFor } = newer.report;
  if (leaderlessFor === undefined || hasQuorum(newer.report) || newer.at <= claim.at) return false;
  const claimant = quorateManagerOf(record, new Map([[claim.member.name, claim.report]]));
  const vote = claimant && voteOf(claimant, newer.member.id);
  if (vote === undefined || vote === 'unreachable') return false;

  const lostAt = newer.at - leaderlessFor;
  // An election or one slow answer of the engine is not a loss of quorum.
  if (now - lostAt < LEADER_LOST_AFTER) return false;
  return claim.at < lostAt || now - claim.at > OVERDUE_AFTER;
}
