import { Connection } from '@temporalio/client';
import { temporal } from '@temporalio/proto';
import { appendFileSync } from 'node:fs';
import { connect, createServer } from 'node:http2';
import { join } from 'node:path';
import { controlActivities } from '../../activities/control';
import { nodeActivities } from '../../activities/node';
import { kubeadmActivities } from '../../activities/node/kubeadm';
import { proxyActivities } from '../../activities/proxy';
import { TUNING } from '../../adapters/temporal/embedded';
import { frame, unframe } from '../../api/gateway/grpc-frames';
import { recordedNameOf } from '../../model/operations/recorded-names';
import { awaitServer, FORWARDED, SERVER_DATA } from '../../scripts/src/lab/hub';
import { eventually } from '../support/conditions';
import { relayTo } from '../support/grpc-relay';
import { hub, sh, type Lab } from '../support/lab';
import { daemonOn, socketOn } from '../support/wires';

const api = temporal.api.workflowservice.v1;
const PORT = 7239;
const NOTHING = { body: frame(new Uint8Array()), trailers: { 'grpc-status': 0 } };

const SETTINGS = [
  // A task that is handed over eagerly passes no poll.
  ...TUNING.map((word) => word.replace('EagerExecution=true', 'EagerExecution=false')),
  // By default no retry comes sooner than a second, and there are thousands.
  ...['--dynamic-config-value', 'history.timerProcessorMaxTimeShift="10ms"'],
  // The relay has one connection, which Temporal would end after five minutes.
  ...['--dynamic-config-value', 'frontend.keepAliveMaxConnectionAge="24h"'],
];

/** Stands for any part that an activity is built from. Only the activities' names are wanted. */
const anything = new Proxy(() => undefined, {
  get: (_, key) => (key === Symbol.toPrimitive ? () => '' : key === 'directory' ? '' : anything),
});
const namesIn = (kind: string, factory) =>
  Object.keys(factory(anything)).map((name) => `${kind} ${recordedNameOf(name)}`);

export const OF_KUBEADM = [
  ...namesIn('node', kubeadmActivities),
  `beachhead ${recordedNameOf('shareClusterRoot')}`,
];
export const ACTIVITIES = [
  ...namesIn('beachhead', controlActivities),
  ...namesIn('node', nodeActivities),
  ...namesIn('proxy', proxyActivities),
];

/** The workflows that only the kubeadm run reaches. */
export const KUBEADM_WORKFLOWS = ['upgradeCluster'];

/** "after" is last, because a step's effect may end the need for another attempt, as a delivered secret does. */
const FAULTS = ['before', 'hang', 'after'];

/** The health watcher's step polls for ever, so it has no success whose reply could be lost. */
const NEVER_SUCCEEDS = 'after beachhead lookAtHealth';

/**
 * Stands between the server and Temporal, where the tasks of every worker pass, so the product knows nothing of it.
 * It fails each activity before a worker has it and after a worker has done it, and has one attempt of each hang.
 */
export class Saboteur {
  /** How often each fault has struck, by the fault, the kind of queue and the activity's name. */
  private readonly struck = new Map<string, number>();
  /** The faults that each execution of an activity has met. */
  private readonly met = new Map<string, string[]>();
  /** The attempts whose success will be reported as a failure, by task token. */
  private readonly doomed = new Map<string, { name: string; met: string[] }>();
  /** The usual limits of each execution whose attempt is hanging. */
  private readonly hanging = new Map();
  private connection: Connection;
  private stops = [];

  /** Gives the lab a Temporal of its own, behind this. Call it before the first workflow. */
  async takeOver(lab: Lab) {
    const listener = await socketOn(hub, PORT);
    appendFileSync(join(SERVER_DATA, 'settings.yaml'), `temporal: { address: "127.0.0.1:${PORT}" }\n`);
    await sh(
      hub,
      `pid=$(cat /run/server.service); kill $pid; while kill -0 $pid; do sleep 0.1; done 2>/dev/null`,
    );
    daemonOn(hub, [
      'temporal',
      'server',
      'start-dev',
      '--ip',
      '127.0.0.1',
      '--port',
      String(FORWARDED.temporal),
      ...SETTINGS,
    ]);
    await eventually(() => sh(hub, 'temporal operator namespace describe -n default'));
    this.connection = await Connection.connect({ address: lab.temporalAddress });

    const upstream = connect(`http://${lab.temporalAddress}`).on('error', () => undefined);
    const front = createServer().on(
      'stream',
      relayTo(upstream, (call) => this.handle(call)),
    );
    front.on('session', (session) => this.stops.push(() => session.destroy())).listen(listener);
    this.stops.push(
      () => front.close(),
      () => upstream.destroy(),
      () => this.connection.close(),
    );
    await awaitServer();
  }

  async stop() {
    for (const stop of this.stops) await stop();
  }

  /** The faults that these activities have yet to meet. */
  spared(activities: string[]) {
    return activities
      .flatMap((name) => FAULTS.map((fault) => `${fault} ${name}`))
      .filter((fault) => !this.struck.has(fault) && fault !== NEVER_SUCCEEDS);
  }

  private async handle({ headers, body, forward }) {
    if (headers[':path'].endsWith('/RespondActivityTaskCompleted')) {
      const { taskToken } = api.RespondActivityTaskCompletedRequest.decode(unframe(body));
      const doomed = this.doomed.get(String(taskToken));
      if (!doomed) return forward();
      // Only now is this fault met. Counted any sooner, it would miss a step that fails by itself until it is due.
      doomed.met.push('after');
      return this.fail(taskToken, `after ${doomed.name}`);
    }

    const answer = await forward();
    if (!headers[':path'].endsWith('/PollActivityTaskQueue') || answer.body.length === 0) return answer;
    const task = api.PollActivityTaskQueueResponse.decode(unframe(answer.body));
    if (task.taskToken.length === 0) return answer;
    const [kind] = api.PollActivityTaskQueueRequest.decode(unframe(body)).taskQueue.name.split('/');
    const name = `${kind} ${task.activityType.name}`;
    const execution = `${task.workflowExecution.runId} ${task.activityId}`;
    // Put back any sooner, while the retry is still scheduled, the limits make Temporal time it out at once.
    if (this.hanging.has(execution)) {
      await this.setLimits(Object.assign(task, this.hanging.get(execution)));
      this.hanging.delete(execution);
      answer.body = frame(api.PollActivityTaskQueueResponse.encode(task).finish());
    }

    const met = this.met.get(execution) ?? [];
    this.met.set(execution, met);
    const fault = this.faultFor(task, name, met);
    if (fault === 'after') this.doomed.set(String(task.taskToken), { name, met });
    if (!fault || fault === 'after') return answer;
    met.push(fault);
    if (fault === 'before') return this.fail(task.taskToken, `before ${name}`);
    // Temporal cuts the heartbeat timeout to the attempt's limit, so that must be put back too.
    const { startToCloseTimeout, heartbeatTimeout } = task;
    this.hanging.set(execution, { startToCloseTimeout, heartbeatTimeout });
    void this.hang(task, `hang ${name}`);
    return NOTHING;
  }

  /** The rarest fault goes first, so a step with too few attempts for all three has them on different occasions. */
  private faultFor({ attempt, retryPolicy }, name: string, met: string[]) {
    const allowed = retryPolicy.maximumAttempts || Infinity;
    if (attempt === allowed && allowed > 1) return undefined;
    const count = (fault) => this.struck.get(`${fault} ${name}`) ?? 0;
    const onceOnly = (fault) => fault === 'hang' || allowed === 1;
    return FAULTS.filter((fault) => !met.includes(fault) && !(onceOnly(fault) && count(fault) > 0)).sort(
      (a, b) => count(a) - count(b),
    )[0];
  }

  /** Sends heartbeats and no answer until Temporal ends the attempt, whose limit is cut to two seconds. */
  private async hang(task, fault: string) {
    await this.setLimits({ ...task, startToCloseTimeout: { seconds: 2 } });
    const beat = () =>
      this.connection.workflowService.recordActivityTaskHeartbeat({
        namespace: 'default',
        taskToken: task.taskToken,
      });
    await eventually(() => expect(beat()).rejects.toThrow());
    this.count(fault);
  }

  private async setLimits({
    workflowExecution: execution,
    activityId: id,
    startToCloseTimeout,
    heartbeatTimeout,
  }) {
    await this.connection.workflowService
      .updateActivityOptions({
        namespace: 'default',
        execution,
        id,
        activityOptions: { startToCloseTimeout, heartbeatTimeout },
        updateMask: { paths: ['start_to_close_timeout', 'heartbeat_timeout'] },
      })
      // The activity has been cancelled meanwhile.
      .catch(() => undefined);
  }

  private async fail(taskToken: Uint8Array, fault: string) {
    const applicationFailureInfo = { type: 'Unavailable', nextRetryDelay: { nanos: 1e6 } };
    const failure = { message: `Failed on purpose, ${fault}`, applicationFailureInfo };
    // A task that has been cancelled or has timed out meanwhile is beyond harm.
    await this.connection.workflowService
      .respondActivityTaskFailed({ namespace: 'default', taskToken, failure })
      .then(
        () => this.count(fault),
        () => undefined,
      );
    return NOTHING;
  }

  private count(fault: string) {
    this.struck.set(fault, (this.struck.get(fault) ?? 0) + 1);
  }
}

/** Those of the types that have not run. */
export function neverRun(lab: Lab, types: string[]) {
  return lab.withTemporal(async (client) => {
    const left = new Set(types);
    for await (const { type } of client.workflow.list()) left.delete(type);
    return [...left];
  });
}
