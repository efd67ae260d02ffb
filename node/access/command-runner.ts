/** Takes a command from the server, runs it once, and reports. Neither its words nor its output reach the node's disk. */
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { withGateway, type GatewayClient } from '../../adapters/gateway/client';
import { unsealWith } from '../../adapters/pki/sealing';
import { pause } from '../../adapters/system/waiting';
import { BeachheadError, hasCode } from '../../model/errors';
import { commandOrder, type CommandOrder, type CommandReport } from '../../model/nodes/commands';
import { parseJson } from '../../model/values/parse';
import { DAY, HOUR, MINUTE, SECOND } from '../../model/values/quantities';
import type { CertificatesVolume } from '../join/certificates-volume';
import { runToReport } from './host-program';

/** As long as the server keeps a command that has ended. */
const KEEP_TRYING_FOR = 7 * DAY;
const REPORT_AT_SHUTDOWN_WITHIN = 5 * SECOND;

export class CommandRunner {
  private readonly path: string;

  constructor(
    command: string,
    private readonly volume: CertificatesVolume,
  ) {
    this.path = `/v1/commands/${command}/runners/${randomUUID()}`;
  }

  /** `prefix` goes before the command's words. `shutdown` fires when the host stops this process. */
  async run(prefix: string[], shutdown: AbortSignal): Promise<void> {
    const order = await this.persist((gateway) => this.claim(gateway, shutdown), shutdown);
    if (!order) return;

    const stop = new AbortController();
    const giveUp = new AbortController();
    const onShutdown = (): void => {
      stop.abort('host');
      setTimeout(giveUp.abort.bind(giveUp), REPORT_AT_SHUTDOWN_WITHIN);
    };
    if (shutdown.aborted) onShutdown();
    shutdown.addEventListener('abort', onShutdown);
    void this.untilTimeIsUp(order.killAfter, stop.signal).then(stop.abort.bind(stop, 'timeout'));
    void this.untilServerSaysStop(stop.signal).then(stop.abort.bind(stop, 'server'));

    const report = await runToReport([...prefix, ...order.words], stop.signal).finally(stop.abort.bind(stop));
    await this.persist((gateway) => this.send(gateway, report, giveUp.signal), giveUp.signal);
  }

  private async claim(gateway: GatewayClient, signal: AbortSignal): Promise<CommandOrder> {
    const { body } = await gateway.send(this.path, { method: 'PUT', signal });
    const order = unsealWith(gateway.route.key ?? '', Buffer.from(await body.arrayBuffer()));
    return parseJson(commandOrder, String(order), "the gateway's reply");
  }

  /** One timer cannot wait for 30 days. */
  private async untilTimeIsUp(limit: number, ended: AbortSignal): Promise<void> {
    for (let left = limit; left > 0; left -= DAY) await pause(Math.min(left, DAY), ended);
  }

  /** A refusal counts as a stop, since that is all that a revoked node is told. An outage does not. */
  private async untilServerSaysStop(ended: AbortSignal): Promise<void> {
    const ask = async (gateway: GatewayClient): Promise<boolean> => {
      const { body } = await gateway.send(`${this.path}/stop`, {
        headersTimeout: 90 * SECOND,
        signal: ended,
      });
      return z.object({ stop: z.boolean() }).parse(await body.json()).stop;
    };
    while ((await this.persist(ask, ended, Infinity)) === false);
  }

  private async send(gateway: GatewayClient, report: CommandReport, signal: AbortSignal): Promise<void> {
    const headers = { 'content-type': 'application/json' };
    const call = {
      method: 'POST',
      headers,
      body: JSON.stringify(report),
      headersTimeout: HOUR,
      signal,
    } as const;
    await (await gateway.send(`${this.path}/report`, call)).body.dump();
  }

  /** Repeats a call through an outage. Gives nothing if the server refuses, or the signal fires. */
  private async persist<Value>(
    call: (gateway: GatewayClient) => Promise<Value>,
    signal: AbortSignal,
    within = KEEP_TRYING_FOR,
  ): Promise<Value | undefined> {
    const until = performance.now() + within;
    for (let failures = 0; !signal.aborted && performance.now() < until; failures++) {
      try {
        // Read for each call, since the worker may have renewed the certificate or moved to another address.
        const identity = await this.volume.readIdentity();
        if (!identity) throw new BeachheadError('Revoked', 'This host has no identity.');
        return await withGateway(identity.gateways, identity, call);
      } catch (error) {
        if (hasCode(error, 'Refused', 'Revoked', 'NotFound', 'InvalidInput', 'TooLarge')) return undefined;
      }
      await pause(Math.min(2 ** failures * 250, MINUTE / 2), signal);
    }
    return undefined;
  }
}
