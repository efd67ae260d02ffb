import { Mutex } from 'async-mutex';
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
  unstageTarball: () => undefined,
  fetchImage: () => undefined,
  startProxy: () => [],
};

/** A node's own identity, session and Temporal worker in this process. It has no engine, so a test gives it its steps. */
export class WorkingNode {
  readonly volume = new CertificatesVolume(scratch());
  steps = {};
  /** The deployments that it has started, by FQDN. If it did not report them, the server would show them as pending. */
  readonly running = new Map();
  /** What else it tells the server at each check-in. */
  news = {};
  checkInEvery = 60_000;
  awakeFor = 60_000;
  startWorker = startSdkWorker;
  onTunnel?: (id: string, target: string) => void;
  gateway;
  private session;
  private readonly sending = new Mutex();
  private sent?: string;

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
    const checkIn = () => this.checkIn(identity.gateway);
    const activities = {
      answer: () => undefined,
      clearLeftovers: checkIn,
      renewIdentity: ({ replaces }) => identity.renew(replaces),
      ...this.steps,
      startProxy: async (deployment) => {
        const report = await this.steps.startProxy(deployment);
        this.running.set(deployment.fqdn, deployment);
        await checkIn().catch(() => undefined);
        return report;
      },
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
        hasNews: async () => this.sent !== JSON.stringify(this.report()),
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

  /** Removes the proxies that the server has withdrawn, and returns them. It need not be switched on. */
  async checkIn(gateway?): Promise<string[]> {
    if (!gateway) {
      const held = await this.held();
      return withGateway(held.gateways, held, (own) => this.checkIn(own));
    }
    return this.sending.runExclusive(async () => {
      const report = this.report();
      const withdrawn = await new CheckIn(gateway, this.volume.directory).send(report);
      this.sent = JSON.stringify(report);
      for (const fqdn of withdrawn) this.running.delete(fqdn);
      return withdrawn;
    });
  }

  private report() {
    const proxies = [...this.running].map(([fqdn, { incarnation }]) => ({
      fqdn,
      incarnations: [incarnation],
    }));
    return { version: '1', proxies, ...this.news };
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
