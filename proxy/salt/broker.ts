/** Carries Salt's two ZeroMQ channels between minions and the parent. It never reads a message. */
import { Router, XPublisher, XSubscriber, type Readable, type Writable } from 'zeromq';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { messageOf } from '../../model/errors';
import { SALT_PORTS } from '../../model/proxies/files';
import { SECOND } from '../../model/values/quantities';
import type { SaltSettings } from '../configuration';
import { MasterWatch } from './master-watch';
import { SaltNotes } from './notes';
import { RequestPool } from './request-pool';
import { endpointAt, sendOrDrop, TO_MASTER, TO_MINIONS } from './sockets';

export class SaltBroker {
  /** One subscription serves every minion, so a publication crosses the link once. */
  private readonly subscription = new XSubscriber(TO_MASTER);
  private readonly publisher = new XPublisher({ ...TO_MINIONS, verbosity: 'allSubsUnsubs' });
  /** A minion that comes back may bring the same identity before its old connection is known to be dead. */
  private readonly requests = new Router({ ...TO_MINIONS, handover: true });
  private readonly pool = new RequestPool();
  private readonly notes: SaltNotes;
  private subscribedAt = '';
  private minionConnections = 0;

  constructor(
    private readonly settings: SaltSettings,
    log: Log,
  ) {
    this.notes = new SaltNotes(settings.master, log);
    for (const { events } of [this.publisher, this.requests])
      events.on('accept', () => this.minionConnections++).on('disconnect', () => this.minionConnections--);
  }

  async run(stop: AbortSignal): Promise<void> {
    const { subscription, publisher, requests, pool } = this;
    await this.bind(publisher, SALT_PORTS.publish, stop);
    await this.bind(requests, SALT_PORTS.request, stop);
    this.notes.noAnswer();
    const master = new MasterWatch(this.settings.master, this.notes, {
      hasMinions: () => this.minionConnections > 0,
      onFound: (address) => {
        pool.open(endpointAt(address, SALT_PORTS.request));
        subscription.connect((this.subscribedAt = endpointAt(address, SALT_PORTS.publish)));
      },
      onLost: () => {
        pool.close();
        // Its own keepalives would take minutes to find that its connection is dead.
        subscription.disconnect(this.subscribedAt);
      },
    });
    await Promise.race([
      forward(subscription, publisher),
      forward(publisher, subscription),
      this.answer(),
      master.run(stop),
    ]);
    for (const socket of [subscription, publisher, requests, pool]) socket.close();
  }

  private async answer(): Promise<void> {
    // A socket takes one send at a time.
    let replying = Promise.resolve();
    for await (const frames of this.requests) {
      void this.pool.ask(frames.slice(1)).then((reply) => {
        if (reply)
          replying = replying.then(() => sendOrDrop(this.requests, [...frames.slice(0, 1), ...reply]));
      });
    }
  }

  private async bind(socket: XPublisher | Router, port: number, stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      try {
        await socket.bind(`tcp://*:${port}`);
        return;
      } catch (error) {
        this.notes.cannotListen(`cannot listen on port ${port} (${messageOf(error)}).`);
        await pause(5 * SECOND, stop);
      }
    }
  }
}

async function forward(from: Readable, to: Writable): Promise<void> {
  for await (const message of from) await sendOrDrop(to, message);
}
