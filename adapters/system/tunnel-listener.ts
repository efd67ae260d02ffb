/** The operator's end of tunnels, as a port on loopback or a Unix socket that only the operator's own tools can use. */
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { Transform, type Readable } from 'node:stream';
import { BeachheadError, hasCode, invalid, messageOf } from '../../model/errors';
import { screenConnection } from '../../model/nodes/web-requests';
import { joinHostPort, type HostPort } from '../../model/values/addresses';
import { CAN_TELL_OWNER, ownerOfClient } from './socket-owner';
import { asTunnelWire, carry } from './tunnel-frames';

export interface Forwarding {
  /** Opens the tunnel for one connection. */
  open: () => Promise<Socket>;
  /** Whether the operator may open the port in a browser. Other sites' pages are refused either way. */
  allowVisits: boolean;
  /** A connection was refused, or its tunnel did not open. */
  onTrouble: (error: unknown) => void;
}

export interface TunnelListener {
  address: string;
  close: () => void;
}

export async function listenForTunnels(
  place: HostPort | { path: string },
  forwarding: Forwarding,
): Promise<TunnelListener> {
  const isPort = 'port' in place;
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    clients.add(client.on('error', () => undefined).once('close', () => clients.delete(client)));
    serve(client, isPort, forwarding).catch((error: unknown) => {
      forwarding.onTrouble(error);
      drop(client, isPort);
    });
  });
  // A mode that is set after the socket exists would leave a moment in which others could connect.
  const mask = process.umask(0o177);
  server.listen(place);
  process.umask(mask);
  await once(server, 'listening').catch((error: unknown) => {
    const named = isPort ? joinHostPort(place) : place.path;
    throw hasCode(error, 'EADDRINUSE')
      ? new BeachheadError('PortInUse', `${named} is in use. Free it, or choose another with --listen.`)
      : invalid(`listen: cannot listen on ${named} (${messageOf(error)})`);
  });
  return {
    address: isPort ? joinHostPort({ ...place, port: (server.address() as AddressInfo).port }) : place.path,
    close: () => {
      server.close();
      for (const client of clients) drop(client, isPort);
    },
  };
}

async function serve(client: Socket, isPort: boolean, forwarding: Forwarding): Promise<void> {
  if (isPort && CAN_TELL_OWNER) {
    const owner = await ownerOfClient(client);
    if (owner === undefined)
      throw new BeachheadError('Refused', 'Refused a connection that closed before its user could be found.');
    if (owner !== 0 && owner !== process.geteuid?.())
      throw new BeachheadError(
        'Refused',
        `Refused a connection from another user of this machine (uid ${owner}).`,
      );
  }
  const wire = asTunnelWire(await forwarding.open());
  await carry(wire, isPort ? withoutWebPages(client, forwarding) : client, client).catch(() => {
    drop(client, isPort);
  });
}

/** Holds back the head of a first HTTP request until it is known not to come from a web page. */
function withoutWebPages(client: Socket, { allowVisits, onTrouble }: Forwarding): Readable {
  let held: Buffer | undefined = Buffer.alloc(0);
  const screen = new Transform({
    transform(data: Buffer, _, done): void {
      const start = held ? Buffer.concat([held, data]) : data;
      const verdict = held ? screenConnection(start.toString('latin1'), allowVisits) : 'pass';
      held = verdict === 'pass' ? undefined : start;
      if (verdict === 'refuse') {
        onTrouble(fromWebPage());
        done(fromWebPage());
      } else done(null, held ? undefined : start);
    },
    flush(done): void {
      done(null, held);
    },
  });
  return client.pipe(screen);
}

function fromWebPage(): BeachheadError {
  return new BeachheadError(
    'Refused',
    'Refused a request that came from a web page, or whose Host is not a loopback name. A Unix socket takes any.',
  );
}

/** A reset tells the client that what it has received may be incomplete. */
function drop(client: Socket, isPort: boolean): void {
  if (isPort && !client.destroyed && !client.writableEnded) client.resetAndDestroy();
  else client.destroy();
}
