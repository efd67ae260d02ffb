/** Carries Salt's two ZeroMQ channels to the parent, over one connection each. It never reads a message. */
import { ADDRCONFIG } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { networkInterfaces } from 'node:os';
import { Dealer, Router, XPublisher, XSubscriber, type Readable, type Writable } from 'zeromq';
import type { Log } from '../adapters/log';
import { fired, pause } from '../adapters/waiting';
import { isLoopback, joinHostPort } from '../model/addresses';
import { hasCode, messageOf } from '../model/errors';
import { SALT_PORTS } from '../model/proxy-files';
import { SECOND } from '../model/quantities';
import type { SaltSettings } from './configuration';
import { FILES } from './layout';

const COMMON = { linger: 0, sendTimeout: 0, tcpKeepalive: 1, ipv6: existsSync('/proc/net/if_inet6') };

const TO_MINIONS = { ...COMMON, tcpKeepaliveIdle: 60, backlog: 1024 };

/**
 * The kernel ends a connection that has had no acknowledgement for 30 seconds, and its queue goes with it.
 * ZeroMQ's own heartbeats would wait behind a large message, and so cut a link that is only slow.
 */
const TO_MASTER = {
  ...COMMON,
  tcpKeepaliveIdle: 15,
  tcpKeepaliveInterval: 5,
  tcpMaxRetransmitTimeout: 30 * SECOND,
  connectTimeout: 10 * SECOND,
  reconnectInterval: 500,
  reconnectMaxInterval: 5 * SECOND,
};

export async function runSaltBroker({ master }: SaltSettings, log: Log, stop: AbortSignal): Promise<void> {
  const publications = {
    from: new XSubscriber(TO_MASTER),
    to: new XPublisher({ ...TO_MINIONS, verbosity: 'allSubsUnsubs' }),
  };
  // With "immediate", nothing is queued for a master that is not there. Minions repeat what still matters.
  const requests = { from: new Router(TO_MINIONS), to: new Dealer({ ...TO_MASTER, immediate: true }) };

  let told: string | undefined;
  const tell = async (problem: string): Promise<void> => {
    if (problem === told) return;
    told = problem;
    log[problem ? 'warn' : 'info'](problem || `Connected to the Salt master, ${master}`);
    await writeFile(FILES.saltNote, problem);
  };
  const away = `Salt: no master answers at ${master}, on port ${SALT_PORTS.request}.`;
  requests.to.events.on('handshake', () => void tell('')).on('disconnect', () => void tell(away));

  const bind = async (socket: XPublisher | Router, port: number): Promise<void> => {
    while (!stop.aborted) {
      try {
        await socket.bind(`tcp://*:${port}`);
        return;
      } catch (error) {
        await tell(`Salt: cannot listen on port ${port} (${messageOf(error)}).`);
        await pause(5 * SECOND, stop);
      }
    }
  };

  /** ZeroMQ would take the master's IPv6 address wherever there is one, and Salt listens on IPv4 by default. */
  const followMaster = async (): Promise<void> => {
    let connected: string | undefined;
    while (!stop.aborted) {
      const found = await lookup(master, { all: true, hints: ADDRCONFIG }).catch(() => []);
      const addresses = found.sort((a, b) => a.family - b.family).map(({ address }) => address);
      const [address] = addresses;
      if (address === undefined && connected === undefined)
        await tell(`Salt: the name ${master} does not resolve.`);
      else if (address !== undefined && isOurs(address))
        await tell('Salt: the parent is on this host, so nothing is carried.');
      else if (address !== undefined && !addresses.includes(connected ?? '')) {
        await tell(away);
        for (const [socket, port] of [
          [publications.from, SALT_PORTS.publish],
          [requests.to, SALT_PORTS.request],
        ] as const) {
          if (connected !== undefined) socket.disconnect(`tcp://${joinHostPort({ host: connected, port })}`);
          socket.connect(`tcp://${joinHostPort({ host: address, port })}`);
        }
        connected = address;
      }
      await pause(connected === undefined ? 3 * SECOND : 30 * SECOND, stop);
    }
  };

  await bind(publications.to, SALT_PORTS.publish);
  await bind(requests.from, SALT_PORTS.request);
  const carrying = [publications, requests].flatMap(({ from, to }) => [carry(from, to), carry(to, from)]);
  await Promise.race([...carrying, followMaster(), fired(stop)]);
  for (const socket of [publications, requests].flatMap(({ from, to }) => [from, to])) socket.close();
}

async function carry(from: Readable, to: Writable): Promise<void> {
  for await (const message of from) {
    await to.send(message).catch((error: unknown) => {
      if (!hasCode(error, 'EAGAIN')) throw error;
    });
  }
}

/** A broker that was its own master would pass each request round for ever. */
function isOurs(address: string): boolean {
  const own = Object.values(networkInterfaces()).flat();
  return isLoopback(address) || own.some((each) => each?.address === address);
}
