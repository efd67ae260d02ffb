import type { Command } from 'commander';
import { closeSync, openSync } from 'node:fs';
import type { Socket } from 'node:net';
import { resolve } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import { Writable } from 'node:stream';
import { openTunnel } from '../../client/tunnels';
import { hasCode, invalid, messageOf } from '../../model/errors';
import { ENGINE_TARGET } from '../../model/nodes/tunnels';
import { hostPort, isLoopback, splitHostPort, type HostPort } from '../../model/values/addresses';
import { parseInput } from '../../model/values/parse';
import { printable } from '../../model/values/text';
import { print, tell, warn } from '../output';

export function addNodeTunnel(node: Command): void {
  node
    .command('tunnel <name> <port>')
    .description(
      `join standard input and output to a port on a node's loopback, or to its engine if that is "docker"`,
    )
    .option(
      '--listen <address>',
      'take connections instead, at HOST:PORT on loopback or at the path of a Unix socket',
    )
    .action((name: string, target: string, { listen }: { listen?: string }) =>
      listen === undefined
        ? joinStandardStreams(name, target)
        : forward(name, target.trim(), placeIn(listen)),
    );
}

async function joinStandardStreams(name: string, target: string): Promise<void> {
  const [{ asTunnelWire, carry }, socket] = await Promise.all([
    import('../../adapters/system/tunnel-frames.js'),
    openTunnel(name, target),
  ]);
  const { stdin } = process;
  const output = standardOutput();
  // Somebody at a keyboard would otherwise have to press Ctrl-D after the service has closed.
  if (stdin.isTTY) output.once('finish', () => stdin.push(null));
  await carry(asTunnelWire(socket), stdin, output).finally(() => stdin.destroy());
}

function standardOutput(): Writable {
  const { stdout } = process;
  const decoder = new StringDecoder();
  return new Writable({
    write(data: Buffer, _, done) {
      stdout.write(stdout.isTTY ? printable(decoder.write(data)) : data, done);
    },
    // Node never closes its standard output, so ssh would not see the service's end while its own input is open.
    final(done) {
      if (!stdout.isTTY) {
        closeSync(1);
        // This takes the number that was freed, which a later socket must not get.
        openSync('/dev/null', 'w');
      }
      done();
    },
  });
}

function placeIn(listen: string): HostPort | { path: string } {
  if (listen.includes('/')) return { path: resolve(listen) };
  const place = splitHostPort(parseInput(hostPort, listen, 'listen'));
  if (isLoopback(place.host)) return place;
  throw invalid(
    `listen: must be on loopback, such as 127.0.0.1:${place.port}, or anyone could reach the node`,
  );
}

/** Runs until it is interrupted, or the server will open no more tunnels for it. */
async function forward(name: string, target: string, place: HostPort | { path: string }): Promise<void> {
  const [{ listenForTunnels }, { CAN_TELL_OWNER }, { fired, terminationSignal }] = await Promise.all([
    import('../../adapters/system/tunnel-listener.js'),
    import('../../adapters/system/socket-owner.js'),
    import('../../adapters/system/waiting.js'),
  ]);
  if ('port' in place && !CAN_TELL_OWNER) {
    if (target === ENGINE_TARGET)
      throw invalid(
        `listen: on this system a port would give every local user root on ${name}; give a path, such as ./docker.sock`,
      );
    warn(['On this system, every local user can use the port. A Unix socket is for you alone.']);
  }
  const open = (): Promise<Socket> => openTunnel(name, target);
  // A first tunnel shows a mistake now, and not at some later connection.
  (await open()).destroy();

  const refused = new AbortController();
  const { address, close } = await listenForTunnels(place, {
    open: () =>
      open().catch((error: unknown) => {
        if (hasCode(error, 'Unauthorized', 'Refused', 'NotFound')) refused.abort(error);
        throw error;
      }),
    allowVisits: target !== ENGINE_TARGET,
    onTrouble: (error) => {
      if (!refused.signal.aborted) tell(messageOf(error));
    },
  });
  const ended = fired(AbortSignal.any([terminationSignal(), refused.signal]));
  const what = target === ENGINE_TARGET ? 'the engine' : `port ${target}`;
  print({ name, port: target, address }, () => `${address} leads to ${what} of ${name}. Ctrl-C ends that.`);
  await ended;
  close();
  refused.signal.throwIfAborted();
}
