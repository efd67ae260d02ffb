import { cancellationSignal } from '../../adapters/gateway/cancellation';
import { fired, firstOf } from '../../adapters/system/waiting';
import { refusedByHost } from '../../model/nodes/access';
import type { CommandContainers } from '../../node/access/command-containers';
import { accessOfHost } from '../../node/access/refusal';

export const commandActivities = (containers: CommandContainers, directory: string) =>
  ({
    /** A cancellation, which a lost link causes too, leaves the command running. Only the gateway tells it to stop. */
    async runCommand({ command, node }: { command: string; node: string }): Promise<void> {
      if ((await accessOfHost(directory)) === 'refuses') throw refusedByHost(node);
      const cancelled = cancellationSignal();
      await firstOf(cancelled, [() => containers.run(command), fired]);
      cancelled.throwIfAborted();
    },
  }) as const;
