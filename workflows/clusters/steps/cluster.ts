import { condition } from '@temporalio/workflow';
import type { NodeActivities } from '../../../activities/node';
import { quorateManagerOf } from '../../../model/clusters/quorum';
import { requireMember, type ClusterRecord, type Member } from '../../../model/clusters/record';
import {
  fencingTokenFor,
  memberReport,
  type FencingToken,
  type MemberReport,
  type Reports,
} from '../../../model/clusters/reports';
import type { NodeName } from '../../../model/values/names';
import { DAY, HOUR, SECOND } from '../../../model/values/quantities';
import { isTransient, reasonOf } from '../../lib/failures';
import { holding } from '../../lib/lock';
import type { Runbook } from '../../lib/runbook';
import { serverSteps } from '../../lib/server-calls';
import { asNode, callSite, checked, IF_ONLINE, type Bounded } from '../../lib/site-calls';

/** Steps under a cluster's lock are bounded, so that a node that is offline or hangs cannot hold the lock for ever. */
const UNDER_THE_LOCK: Bounded = { within: HOUR };

/** For a step in which the host fetches images or packages, which may take hours on a poor link. */
export const WITH_DOWNLOADS: Bounded = { within: 2 * DAY };

/** A short limit, so that a node that hangs delays a query to all nodes about as little as an offline node does. */
export const STATUS_QUERY: Bounded = { ...IF_ONLINE, within: 20 * SECOND };

type NodeStep<Value> = (site: NodeActivities, order: FencingToken) => Promise<Value>;

/** A cluster's record as a workflow has read it, with methods that save it and call the cluster's nodes. */
export class Cluster {
  constructor(
    readonly run: Runbook,
    public record: ClusterRecord,
  ) {}

  static async read(run: Runbook, name: string): Promise<Cluster> {
    return new Cluster(run, await serverSteps(`Read the record of ${name}`).readCluster({ name }));
  }

  static holding<Value>(
    run: Runbook,
    name: string,
    whenBusy: 'wait' | 'evict',
    body: (cluster: Cluster) => Promise<Value>,
  ): Promise<Value> {
    return holding(run, { kind: 'cluster', name }, whenBusy, async () => body(await Cluster.read(run, name)));
  }

  get name(): string {
    return this.record.name;
  }

  member(node: string): Member {
    return requireMember(this.record, node);
  }

  /** Only for the holder of the lock. */
  async save(label: string, changed: ClusterRecord): Promise<void> {
    if (JSON.stringify(changed) === JSON.stringify(this.record)) return;
    const record = { ...changed, revision: this.record.revision + 1 };
    await this.run.onServer(label, (server) => server.saveCluster(record));
    this.record = record;
  }

  on<Value>(
    node: NodeName,
    label: string,
    step: NodeStep<Value>,
    wait: Bounded | 'open-ended' = UNDER_THE_LOCK,
  ): Promise<Value> {
    return this.run.onSite(asNode(node), label, wait, (site) =>
      step(site, fencingTokenFor(this.record, node)),
    );
  }

  /**
   * Queries `node` and the managers in parallel. Returns once `node` and another manager with quorum have answered, or
   * else when every call has answered or timed out.
   */
  observe(node?: NodeName): Promise<Reports> {
    const { record } = this;
    const asked = record.members.filter(
      ({ name, role, state }) => name === node || (role === 'manager' && state !== 'stale'),
    );
    const enough = (reports: Reports): boolean => {
      const manager = quorateManagerOf(record, reports, node);
      return (
        (node === undefined || reports.has(node)) &&
        manager !== undefined &&
        manager.name !== node &&
        !manager.partial &&
        !manager.moved
      );
    };
    return this.queryAll(asked, { enough, required: node });
  }

  /** Queries every node, and waits until each has answered or timed out. */
  observeAll(): Promise<Reports> {
    return this.queryAll(this.record.members);
  }

  private queryAll(members: Member[], terms?: QueryTerms<MemberReport>): Promise<Reports> {
    const { record, run } = this;
    const label = `Observe ${record.name}`;
    const question = (name: NodeName): Promise<MemberReport> =>
      callSite(asNode(name), label, STATUS_QUERY, (site) =>
        checked(
          memberReport,
          site.observeCluster({ driver: record.driver, order: fencingTokenFor(record, name) }),
        ),
      );
    return queryAll(
      run,
      label,
      members.map(({ name }) => name),
      question,
      terms,
    );
  }
}

interface QueryTerms<Answer> {
  enough?: (answers: ReadonlyMap<string, Answer>) => boolean;
  /** The one node whose failure, unless it is transient, fails the whole step. */
  required?: NodeName;
}

/**
 * Queries several nodes in parallel. A node that does not answer, or whose answer is invalid, is left out of the
 * result, so that it cannot block the others.
 */
export function queryAll<Answer>(
  run: Runbook,
  label: string,
  nodes: NodeName[],
  question: (node: NodeName) => Promise<Answer>,
  { enough, required }: QueryTerms<Answer> = {},
): Promise<ReadonlyMap<string, Answer>> {
  return run.step(label, async ({ note, endAs }) => {
    const answers = new Map<string, Answer>();
    const failures = new Map<string, unknown>();
    for (const node of nodes) {
      question(node).then(
        (answer) => answers.set(node, answer),
        (error: unknown) => failures.set(node, error),
      );
    }
    await condition(() => answers.size + failures.size === nodes.length || enough?.(answers) === true);
    if (required !== undefined && failures.has(required) && !isTransient(failures.get(required)))
      throw failures.get(required);
    const silent = [...failures]
      .map(([node, error]) => (isTransient(error) ? reasonOf(error) : `${node}: ${reasonOf(error)}`))
      .join('; ');
    if (answers.size === 0 && failures.size > 0) endAs('skipped', silent);
    else if (failures.size > 0) note(silent);
    return new Map(answers);
  });
}
