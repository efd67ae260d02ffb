/** Carries Salt's two ZeroMQ channels between minions and the parent. It never reads a message. */
import { ADDRCONFIG } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { networkInterfaces } from 'node:os';
import { Dealer, Router, XPublisher, XSubscriber, type Readable, type Writable } from 'zeromq';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { messageOf } from '../../model/errors';
import { SALT_PORTS } from '../../model/proxies/files';
import { isLoopback, joinHostPort } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';
import type { SaltSettings } from '../configuration';
import { SaltNotes } from './notes';
import { RequestPool } from './request-pool';
import { sendOrDrop, TO_MASTER, TO_MINIONS } from './sockets';

export class SaltBroker {
  /** One subscription serves every minion, so a publication crosses the link once. */
  private readonly subscription = new XSubscriber(TO_MASTER);
  private readonly publisher = new XPublisher({ ...TO_MINIONS, verbosity: 'allSubsUnsubs' });
  /** A minion that comes back may bring the same identity before its old connection is known to be dead. */
  private readonly requests = new Router({ ...TO_MINIONS, handover: true });
  private readonly pool = new RequestPool();
  /** Carries no messages. Its connection events show whether the master is reachable. */
  private readonly sentinel = new Dealer(TO_MASTER);
  private address: string | undefined;
  private readonly notes: SaltNotes;

  constructor(
    private readonly settings: SaltSettings,
    log: Log,
  ) {
    this.notes = new SaltNotes(settings.master, log);
    this.sentinel.events
      .on('handshake', ({ address }) => {
        this.pool.open(address);
        this.notes.connected();
      })
      .on('disconnect', () => {
        this.onMasterLost();
      });
  }

  async run(stop: AbortSignal): Promise<void> {
    const { subscription, publisher, requests, sentinel } = this;
    await this.bind(publisher, SALT_PORTS.publish, stop);
    await this.bind(requests, SALT_PORTS.request, stop);
    await Promise.race([
      forward(subscription, publisher),
      forward(publisher, subscription),
      this.answer(),
      this.followMaster(stop),
    ]);
    for (const socket of [subscription, publisher, requests, sentinel, this.pool]) socket.close();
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

  /** Resolves the master's name here, preferring IPv4, Salt's default. ZeroMQ would choose any IPv6 address. */
  private async followMaster(stop: AbortSignal): Promise<void> {
    const { master } = this.settings;
    while (!stop.aborted) {
      const found = await lookup(master, { all: true, hints: ADDRCONFIG }).catch(() => []);
      const addresses = found.sort((a, b) => a.family - b.family).map(({ address }) => address);
      const [first] = addresses;
      if (first === undefined) {
        if (this.address === undefined) this.notes.noMaster(`the name ${master} does not resolve.`);
      } else if (isOurs(first)) this.notes.noMaster('the parent is on this host, so nothing is carried.');
      else if (!addresses.includes(this.address ?? '')) this.connect(first);
      await pause(this.address === undefined ? 3 * SECOND : 30 * SECOND, stop);
    }
  }

  private connect(address: string): void {
    this.onMasterLost();
    const sockets = [
      [this.subscription, SALT_PORTS.publish],
      [this.sentinel, SALT_PORTS.request],
    ] as const;
    for (const [socket, port] of sockets) {
      if (this.address !== undefined)
        socket.disconnect(`tcp://${joinHostPort({ host: this.address, port })}`);
      socket.connect(`tcp://${joinHostPort({ host: address, port })}`);
    }
    this.address = address;
  }

  private onMasterLost(): void {
    this.pool.close();
    this.notes.noMaster(`no master answers at ${this.settings.master}, on port ${SALT_PORTS.request}.`);
  }
}

async function forward(from: Readable, to: Writable): Promise<void> {
  for await (const message of from) await sendOrDrop(to, message);
}

/** A broker that was its own master would pass each request round for ever. */
function isOurs(address: string): boolean {
  const own = Object.values(networkInterfaces()).flat();
  return isLoopback(address) || own.some((each) => each?.address === address);
}
