import { CancellationScope, condition, uuid4, type ActivityOptions } from '@temporalio/workflow';
import type { NodeActivities } from '../../activities/node';
import { spokesmanOf } from '../../model/cluster/quorum';
import { requireMember, type ClusterRecord, type Member } from '../../model/cluster/record';
import {
  memberReport,
  orderFor,
  type MemberReport,
  type Order,
  type Reports,
} from '../../model/cluster/site';
import { BeachheadError } from '../../model/errors';
import type { NodeName } from '../../model/names';
import { checked, isPassing, plainly, reasonOf, timeoutOf } from './failures';
import { holding } from './lock';
import { isTooOld, tooOldAdvice } from './proxy-steps';
import { nodeSteps, serverSteps, type Runbook } from './runbook';

/** A cluster's lock must never be held for a node that is offline, so these steps give up where others would wait. */
const BRISKLY: ActivityOptions = {
  scheduleToStartTimeout: '15 seconds',
  retry: { initialInterval: '1 second', maximumAttempts: 5 },
};

/**
 * A step may be handed to a poll whose link has just died, which only the missing heartbeats show.
 * Nobody should be called silent for that alone.
 */
export const AT_A_GLANCE: ActivityOptions = {
  scheduleToStartTimeout: '8 seconds',
  heartbeatTimeout: '8 seconds',
  retry: { maximumAttempts: 2 },
};

type NodeStep<Value> = (site: NodeActivities, order: Order) => Promise<Value>;

/** A cluster's record as a workflow has read it, and the way to its nodes. */
export class Cluster {
  constructor(
    readonly run: Runbook,
    public record: ClusterRecord,
  ) {}

  static async read(run: Runbook, name: string): Promise<Cluster> {
    return new Cluster(run, await plainly(serverSteps(`Read the record of ${name}`).readCluster({ name })));
  }

  static holding<Value>(
    run: Runbook,
    name: string,
    whenBusy: 'wait' | 'evict',
    body: (cluster: Cluster) => Promise<Value>,
  ): Promise<Value> {
    return holding(run, { kind: 'cluster', name }, whenBusy, async () =>
      plainly(body(await Cluster.read(run, name))),
    );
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

  /** Fails as `Unavailable` if the node does not answer. */
  on<Value>(node: NodeName, label: string, step: NodeStep<Value>, options?: ActivityOptions): Promise<Value> {
    return this.run.step(label, () =>
      ask(node, label, { ...BRISKLY, ...options }, (site) => step(site, orderFor(this.record, node))),
    );
  }

  /** Waits for the node for as long as it takes. */
  patientlyOn<Value>(node: NodeName, label: string, step: NodeStep<Value>): Promise<Value> {
    return this.run.onNode(node, label, (site) => step(site, orderFor(this.record, node)));
  }

  /** Asks a node and the managers side by side, until the node and a manager with quorum have answered, or all have had their time. */
  observe(node?: NodeName): Promise<Reports> {
    const { record } = this;
    const asked = record.members.filter(
      ({ name, role, state }) => name === node || (role === 'manager' && state !== 'stale'),
    );
    const enough = (reports: Reports): boolean => {
      const spokesman = spokesmanOf(record, reports, node);
      return (
        (node === undefined || reports.has(node)) &&
        spokesman !== undefined &&
        spokesman.name !== node &&
        !spokesman.partial
      );
    };
    return this.canvass(asked, { enough, vital: node });
  }

  /** Asks every node, and waits for each to answer or to have had its time. */
  observeAll(): Promise<Reports> {
    return this.canvass(this.record.members);
  }

  private canvass(members: Member[], terms?: Canvassing<MemberReport>): Promise<Reports> {
    const { record, run } = this;
    const label = `Observe ${record.name}`;
    const question = (name: NodeName): Promise<MemberReport> =>
      ask(name, label, AT_A_GLANCE, (site) =>
        checked(memberReport, site.observeCluster({ driver: record.driver, order: orderFor(record, name) })),
      );
    return canvass(
      run,
      label,
      members.map(({ name }) => name),
      question,
      terms,
    );
  }
}

export async function ask<Value>(
  node: NodeName,
  label: string,
  options: ActivityOptions,
  step: (site: NodeActivities) => Promise<Value>,
): Promise<Value> {
  try {
    return await step(nodeSteps(node, label, options));
  } catch (error) {
    if (timeoutOf(error) !== undefined) throw new BeachheadError('Unavailable', `${node} does not answer`);
    if (isTooOld(reasonOf(error)))
      throw new BeachheadError('Misconfigured', `${node}: ${tooOldAdvice({ kind: 'node', name: node })}`);
    throw error;
  }
}

interface Canvassing<Answer> {
  enough?: (answers: ReadonlyMap<string, Answer>) => boolean;
  /** The one node whose failure is the step's. */
  vital?: NodeName;
}

/** Puts one question to several nodes. One that is silent or talks nonsense is left out, so that it cannot hold up the rest. */
export function canvass<Answer>(
  run: Runbook,
  label: string,
  nodes: NodeName[],
  question: (node: NodeName) => Promise<Answer>,
  { enough, vital }: Canvassing<Answer> = {},
): Promise<ReadonlyMap<string, Answer>> {
  return run.step(label, async (note) => {
    const answers = new Map<string, Answer>();
    const failures = new Map<string, unknown>();
    for (const node of nodes) {
      question(node).then(
        (answer) => answers.set(node, answer),
        (error: unknown) => failures.set(node, error),
      );
    }
    await condition(() => answers.size + failures.size === nodes.length || enough?.(answers) === true);
    if (vital !== undefined && failures.has(vital) && !isPassing(failures.get(vital)))
      throw failures.get(vital);
    if (failures.size > 0)
      note(
        [...failures]
          .map(([node, error]) => (isPassing(error) ? reasonOf(error) : `${node}: ${reasonOf(error)}`))
          .join('; '),
      );
    return new Map(answers);
  });
}

/** Gives `use` a slot of its own, which it must grant or lend, and withdraws that afterwards. */
export async function withSlot<Value>(use: (slot: string) => Promise<Value>): Promise<Value> {
  const slot = uuid4();
  try {
    return await use(slot);
  } finally {
    await CancellationScope.nonCancellable(() => serverSteps('Withdraw the slot').withdrawSlot({ slot }));
  }
}

/** For a step that somebody else does later if the node is not there for it now. */
export function unlessSilent<Value>(step: Promise<Value>): Promise<Value | 'silent'> {
  return step.catch((error: unknown) => {
    if (isPassing(error)) return 'silent' as const;
    throw error;
  });
}
