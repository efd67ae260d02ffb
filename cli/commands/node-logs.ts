import type { Command } from 'commander';
import { setTimeout } from 'node:timers/promises';
import { callApi } from '../../client/api';
import { hasCode, invalid, messageOf } from '../../model/errors';
import { MAX_LOG_LINES } from '../../model/limits';
import { segment } from '../../model/operations/routes';
import { output, print, tell } from '../output';

interface Log {
  log: string;
  next?: string;
}

const PAUSE = { betweenReads: 1000, afterFailure: 10_000 };

export function addNodeLogs(node: Command): void {
  node
    .command('logs <name>')
    .description("print the log of a node's worker, with the last lines of the containers before it")
    .option('--proxy <fqdn>', "print this proxy's log instead")
    .option('--tail <lines>', 'how many lines at most (default: 200, or 10000 with --since)')
    .option('--since <time>', 'how long ago, such as 2h; or a time in UTC, such as 2026-03-01T17:45')
    .option('-f, --follow', 'go on printing new lines, until you press Ctrl-C')
    .action(async (name: string, { follow, ...options }: Record<string, string>) => {
      if (follow && output.json)
        throw invalid('--follow: cannot be used with --json, which prints one value');
      const read = (query: Record<string, string>): Promise<Log> =>
        callApi('GET', `/nodes/${segment('name', name)}/logs?${String(new URLSearchParams(query))}`);
      const first = await read(options);
      if (output.json || first.log !== '') print(first, ({ log }) => log.trimEnd());
      const rest = { ...options, tail: String(MAX_LOG_LINES), wait: 'true' };
      // An old worker gives no `next`. The server then refuses any `since`, and says what to do.
      if (follow) await followFrom(first.next ?? '1s', (since) => read({ ...rest, since }));
    });
}

/** It outlasts a link that drops, and then goes on from the last line that it printed. */
async function followFrom(start: string, read: (since: string) => Promise<Log>): Promise<never> {
  let isAway = false;
  for (let since = start; ;) {
    try {
      const { log, next = since } = await read(since);
      if (log.split('\n').length > MAX_LOG_LINES)
        tell('The log grows too fast to follow. Some lines are missing here.');
      if (log !== '') print(log, (text) => text.trimEnd());
      since = next;
      isAway = false;
    } catch (error) {
      if (!hasCode(error, 'Unavailable')) throw error;
      if (!isAway) tell(`${messageOf(error)} Still trying.`);
      isAway = true;
    }
    await setTimeout(isAway ? PAUSE.afterFailure : PAUSE.betweenReads);
  }
}
