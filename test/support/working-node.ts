import { X509Certificate } from 'node:crypto';
import { withGateway } from '../../adapters/gateway/client';
import { OutageLog } from '../../adapters/gateway/outage-log';
import { runWorkerSession } from '../../adapters/gateway/worker-session';
import { createLog } from '../../adapters/system/log';
import { startSdkWorker } from '../../adapters/temporal/site-worker';
import { installRuntime } from '../../adapters/temporal/worker-runtime';
import { CertificatesVolume } from '../../node/join/certificates-volume';
import { identityOfNode, redeem, uplinkOfNode } from '../../node/join/enrolment';
import { CheckIn } from '../../node/status/check-in';
import type { Operator } from './operator';
import { scratch } from './shell';
import { NEVER } from './site';

const log = createLog('silent');
installRuntime(log);

/** What a node answers when it is told to run a proxy, and all goes well. */
export const PROXY_STEPS = {
  checkPorts: () => undefined,
  stageTarball: () => 'gateway',
  fetchImage: () => undefined,
  startProxy: () => [],
};

/** A node's own identity, session and Temporal worker in this process. It has no engine, so a test gives it its steps. */
export class WorkingNode {
  readonly volume = new CertificatesVolume(scratch());
  steps = {};
  /** What it tells the server at each check-in. */
  news = {};
  checkInEvery = 60_000;
  awakeFor = 60_000;
  startWorker = startSdkWorker;
  onTunnel?: (id: string, target: string) => void;
  gateway;
  private session;

  constructor(readonly name: string) {}

  static async join(operator: Operator, name: string, invitation?, steps = {}) {
    const { token, operation } = invitation ?? (await operator.invite(name));
    const node = new WorkingNode(name);
    node.steps = steps;
    await redeem(token, node.volume, NEVER);
    await node.switchOn();
    expect(await operator.ended(operation.id)).toMatchObject({ state: 'done' });
    return node;
  }

  /** Resolves once it polls, and rejects with what the gateway says if it is shut out. */
  async switchOn() {
    const held = await this.held();
    const identity = identityOfNode(held, this.volume, log);
    let sent;
    const checkIn = async () => {
      const news = JSON.stringify(this.news);
      await this.checkIn(identity.gateway);
      sent = news;
    };
    const activities = {
      answer: () => undefined,
      clearLeftovers: () => [],
      renewIdentity: ({ replaces }) => identity.renew(replaces),
      ...this.steps,
    };
    const outages = new OutageLog(log, { codes: [], advice: '' });
    const stop = new AbortController();
    this.gateway = identity.gateway;
    await new Promise((onReady, reject) => {
      const session = {
        identity,
        uplink: uplinkOfNode(held, identity.gateway, this.volume, log),
        activities,
        checkIn,
        hasNews: async () => sent !== JSON.stringify(this.news),
        awakeFor: this.awakeFor,
        startWorker: this.startWorker,
        onTunnel: (id, target) => this.onTunnel?.(id, target),
        onReady,
        taskQueue: `node/${this.name}`,
        checkInEvery: this.checkInEvery,
      };
      const work = async () => {
        // A session also ends when the node has gone over to another gateway.
        while (!stop.signal.aborted) await runWorkerSession(session, outages, stop.signal);
      };
      this.session = {
        stop,
        ended: work()
          .catch(reject)
          .finally(() => identity.gateway.close()),
      };
    });
  }

  /** Returns the proxies that the server has withdrawn. It need not be switched on. */
  async checkIn(gateway?): Promise<string[]> {
    if (gateway)
      return new CheckIn(gateway, this.volume.directory).send({ version: '1', proxies: [], ...this.news });
    const held = await this.held();
    return withGateway(held.gateways, held, (own) => this.checkIn(own));
  }

  async switchOff() {
    this.session.stop.abort();
    await this.session.ended;
  }

  async held() {
    return (await this.volume.readIdentity())!;
  }

  async certificate() {
    return new X509Certificate((await this.held()).certificate);
  }
}
