import { appendFileSync } from 'node:fs';
import { connect, createServer } from 'node:http2';
import { join } from 'node:path';
import { Connection } from '@temporalio/client';
import { temporal } from '@temporalio/proto';
import { controlActivities } from '../../activities/control';
import { nodeActivities } from '../../activities/node';
import { kubeadmActivities } from '../../activities/node/kubeadm';
import { proxyActivities } from '../../activities/proxy';
import { TUNING } from '../../adapters/temporal/embedded';
import { frame, unframe } from '../../api/gateway/grpc-frames';
import { awaitServer, FORWARDED, SERVER_DATA } from '../../scripts/src/lab/hub';
import { eventually } from '../support/conditions';
import { relayTo } from '../support/grpc-relay';
import { hub, type Lab, sh } from '../support/lab';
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
const namesIn = (kind: string, factory) => Object.keys(factory(anything)).map((name) => `${kind} ${name}`);

export const OF_KUBEADM = [...namesIn('node', kubeadmActivities), 'beachhead lendClusterRoot'];
export const ACTIVITIES = [
  ...namesIn('beachhead', controlActivities),
  ...namesIn('node', nodeActivities),
  ...namesIn('proxy', proxyActivities),
];

/**
 * Stands between the server and Temporal, where the tasks of every worker pass, so the product knows nothing of it.
 * It fails each activity once before a worker has it, and once when a worker reports it done.
 */
export class Saboteur {
  /** The faults that have struck, each as "before" or "after", the kind of queue and the activity's name. */
  private readonly struck = new Set<string>();
  private readonly repliesLost = new Set<string>();
  private readonly doomed = new Map();
  private readonly counts = new Map<string, number>();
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
      .flatMap((name) => [`before ${name}`, `after ${name}`])
      .filter((fault) => !this.struck.has(fault));
  }

  private async handle({ headers, body, forward }) {
    if (headers[':path'].endsWith('/RespondActivityTaskCompleted')) {
      const { taskToken } = api.RespondActivityTaskCompletedRequest.decode(unframe(body));
      const { name, execution } = this.doomed.get(String(taskToken)) ?? {};
      if (!name) return forward();
      this.repliesLost.add(execution);
      return this.fail(taskToken, `after ${name}`);
    }

    const answer = await forward();
    if (!headers[':path'].endsWith('/PollActivityTaskQueue') || answer.body.length === 0) return answer;
    const task = api.PollActivityTaskQueueResponse.decode(unframe(answer.body));
    if (task.taskToken.length === 0) return answer;
    const [kind] = api.PollActivityTaskQueueRequest.decode(unframe(body)).taskQueue.name.split('/');
    const [name, execution] = [
      `${kind} ${task.activityType.name}`,
      `${task.workflowExecution.runId} ${task.activityId}`,
    ];
    const fault = this.faultFor(task, name, execution);
    if (fault === 'before') return this.fail(task.taskToken, `before ${name}`);
    if (fault === 'after') this.doomed.set(String(task.taskToken), { name, execution });
    return answer;
  }

  /** A step with too few attempts for both faults has them on different occasions. */
  private faultFor({ attempt, retryPolicy, workflowType }, name: string, execution: string) {
    const allowed = retryPolicy.maximumAttempts || Infinity;
    if (allowed > 2)
      return attempt === 1 ? 'before' : !this.repliesLost.has(execution) && attempt < allowed && 'after';
    if (attempt > 1) return false;
    const key = `${workflowType.name} ${name}`;
    const count = this.counts.get(key) ?? 0;
    this.counts.set(key, count + 1);
    return (allowed === 2 || count < 2) && (count % 2 === 0 ? 'before' : 'after');
  }

  private async fail(taskToken: Uint8Array, fault: string) {
    const applicationFailureInfo = { type: 'Unavailable', nextRetryDelay: { nanos: 1e6 } };
    const failure = { message: `Failed on purpose, ${fault}`, applicationFailureInfo };
    // A task that has been cancelled or has timed out meanwhile is beyond harm.
    await this.connection.workflowService
      .respondActivityTaskFailed({ namespace: 'default', taskToken, failure })
      .then(
        () => this.struck.add(fault),
        () => undefined,
      );
    return NOTHING;
  }
}
