/** Cobbler's XML-RPC API, as far as running a sync needs it. */

import { z } from 'zod';
import type { CobblerServer } from '../../model/boot/sync';
import { BeachheadError, messageOf } from '../../model/errors';
import { parseDocument } from '../../model/values/parse';
import { SECOND } from '../../model/values/quantities';
import { printable } from '../../model/values/text';
import type { RpcValue } from '../formats/xml-rpc';
import { pollFor } from '../system/waiting';
import { RpcServer } from './rpc-endpoint';

/** cobblerd's own port, where the API is at the root. Behind a web server, the API is at /cobbler_api. */
const DAEMON_PORT = '25151';

const LOG_LINES = 25;

const event = z.tuple([z.unknown(), z.string(), z.string()], z.unknown());

/** A task that runs is "running" in some releases, and "notification" in others. */
function hasEnded(state: string): boolean {
  return state === 'complete' || state === 'failed';
}

export class Cobbler {
  private readonly api: RpcServer;

  constructor(private readonly server: CobblerServer) {
    const { pathname, port } = new URL(server.url);
    const endpoint = pathname === '/' && port !== DAEMON_PORT ? `${server.url}/cobbler_api` : server.url;
    this.api = new RpcServer({ name: 'Cobbler', refusal: 'CobblerFailed' }, endpoint, server.ca);
  }

  /**
   * Starts a sync and returns its task id. It first waits for any running sync, since Cobbler would run both at once.
   */
  async startSync(password: string, signal: AbortSignal): Promise<string> {
    const idle = async (): Promise<true | undefined> => {
      const events = Object.values(await this.ask(z.record(z.string(), event), 'get_events', ''));
      return !events.some(([, name, state]) => name === 'Sync' && !hasEnded(state)) || undefined;
    };
    await pollFor(idle, SECOND, signal);

    const token = await this.ask(z.string(), 'login', this.server.user, password);
    return this.ask(z.string(), 'background_sync', { verbose: true }, token).finally(() =>
      this.api.call('logout', token).catch(() => undefined),
    );
  }

  /** Waits for the task to end. On failure, the error quotes the end of Cobbler's log. */
  async follow(task: string, signal: AbortSignal): Promise<void> {
    const ending = async (): Promise<string | undefined> => {
      const [, , state] = await this.ask(event, 'get_task_status', task);
      return hasEnded(state) ? state : undefined;
    };
    if ((await pollFor(ending, SECOND / 2, signal)) === 'complete') return;

    const log = await this.ask(z.string(), 'get_event_log', task).catch(messageOf);
    const lines = printable(log)
      .trim()
      .split('\n')
      .map((line) => line.replace(`[${task}] `, '').slice(0, 400))
      // Drop the indented lines of Python's traceback, which would push the cause out of the lines that are shown.
      .filter((line) => /^\S/.test(line));
    throw new BeachheadError(
      'CobblerFailed',
      `Cobbler's sync failed, so proxies keep the tree that they have. Its log, tasks/${task}.log, ends:\n` +
        lines.slice(-LOG_LINES).join('\n'),
    );
  }

  private async ask<Schema extends z.ZodType>(
    schema: Schema,
    method: string,
    ...parameters: RpcValue[]
  ): Promise<z.output<Schema>> {
    return parseDocument(schema, await this.api.call(method, ...parameters), `Cobbler's answer to ${method}`);
  }
}
