/** Calls in both directions between a process and its child, as JSON on Node's own channel between them. */
import type { EventEmitter } from 'node:events';
import { BeachheadError, messageOf, type ErrorCode, type ErrorFacts } from '../../model/errors';

/** A handler's signal fires when its caller gives up, or the caller's process ends. */
export type Handlers = Record<string, (input: never, cancelled: AbortSignal) => unknown>;

/** A child process, or in the child, `process`. */
type Channel = Pick<EventEmitter, 'on'> & {
  send?: (message: object, handle: undefined, options: object, onSent: () => void) => boolean;
};

interface SentError {
  name: string;
  message: string;
  stack?: string;
  ours?: { code: ErrorCode; facts: ErrorFacts };
}

type Message =
  | { kind: 'call'; id: number; name: string; input: unknown }
  | { kind: 'cancel'; id: number }
  | { kind: 'reply'; id: number; output?: unknown; error?: SentError };

export class OtherProcess<Theirs extends Handlers> {
  private readonly awaited = new Map<number, (reply: { output?: unknown; error?: SentError }) => void>();
  private readonly serving = new Map<number, AbortController>();
  private lastId = 0;
  private isGone = false;

  constructor(
    private readonly channel: Channel,
    private readonly handlers: Handlers,
    private readonly description: string,
  ) {
    channel.on('message', (message: Message) => {
      if (message.kind === 'call') void this.serve(message);
      else if (message.kind === 'cancel') this.serving.get(message.id)?.abort();
      else this.awaited.get(message.id)?.(message);
    });
    // A child that could not be started has only an error.
    for (const event of ['disconnect', 'error'])
      channel.on(event, () => {
        this.isGone = true;
        for (const controller of this.serving.values()) controller.abort();
        for (const settle of this.awaited.values()) settle({ error: asSent(this.endedError()) });
      });
  }

  /** A cancelled call still waits for its outcome, since the handler may have to clean up or may finish anyway. */
  async call<Name extends keyof Theirs & string>(
    name: Name,
    input: Parameters<Theirs[Name]>[0],
    cancelled?: AbortSignal,
  ): Promise<Awaited<ReturnType<Theirs[Name]>>> {
    if (this.isGone) throw this.endedError();
    const id = ++this.lastId;
    const cancel = (): void => {
      this.send({ kind: 'cancel', id });
    };
    const { output, error } = await new Promise<{ output?: unknown; error?: SentError }>((settle) => {
      this.awaited.set(id, settle);
      this.send({ kind: 'call', id, name, input });
      if (cancelled?.aborted) cancel();
      cancelled?.addEventListener('abort', cancel);
    });
    cancelled?.removeEventListener('abort', cancel);
    this.awaited.delete(id);
    if (error) throw asThrown(error);
    return output as Awaited<ReturnType<Theirs[Name]>>;
  }

  private async serve({ id, name, input }: Message & { kind: 'call' }): Promise<void> {
    const controller = new AbortController();
    this.serving.set(id, controller);
    try {
      this.send({
        kind: 'reply',
        id,
        output: await this.handlers[name]?.(input as never, controller.signal),
      });
    } catch (error) {
      this.send({ kind: 'reply', id, error: asSent(error) });
    } finally {
      this.serving.delete(id);
    }
  }

  private send(message: Message): void {
    // Without the callback, a message to a process that has just ended would be an uncaught error.
    this.channel.send?.(message, undefined, {}, () => undefined);
  }

  private endedError(): BeachheadError {
    return new BeachheadError('Unavailable', `${this.description} has ended.`);
  }
}

function asSent(error: unknown): SentError {
  const { name, stack } = error instanceof Error ? error : new Error();
  const ours = error instanceof BeachheadError ? { code: error.code, facts: error.facts } : undefined;
  return { name, message: messageOf(error), stack, ours };
}

function asThrown({ name, message, stack, ours }: SentError): Error {
  const error = ours ? new BeachheadError(ours.code, message, ours.facts) : new Error(message);
  return Object.assign(error, { name, stack });
}
