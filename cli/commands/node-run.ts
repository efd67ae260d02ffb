import type { Command } from 'commander';
import { setTimeout } from 'node:timers/promises';
import { callApi } from '../../client/api';
import { startOperation } from '../../client/operations';
import { invalid } from '../../model/errors';
import type { CommandOutput, CommandProgress } from '../../model/nodes/commands';
import { segment } from '../../model/operations/routes';
import type { ResultOf } from '../../model/operations/table';
import { formatBytes, printable, shellQuote } from '../../model/values/text';
import { NO_WAIT, resultOf } from '../follow';
import { output, print, table, tell } from '../output';

const pathOf = (id: string): string => `/commands/${segment('id', id)}`;

export function addNodeRun(node: Command): void {
  node
    .command('run [node...]')
    .usage('[node...] [options] -- <command...>')
    .description('run what follows "--" on the hosts, as root and at most once: a canary, and then waves')
    .option('--all', 'every node')
    .option('--selector <terms>', 'the nodes that have these labels, or a proxy that does')
    .option('--canary <node>', 'the node to go first')
    .option('--wave <count>', 'how many nodes go at once after that (default: 10)')
    .option('--timeout <duration>', 'how long each node has to start it, and then to finish it (default: 1h)')
    .option('--kill-after <duration>', 'how long it may run, if that differs from --timeout')
    .option(...NO_WAIT)
    .action(async (operands: string[], { wait, ...terms }: { wait: boolean }) => {
      const command = wordsOfCommand();
      const nodes = operands.slice(0, -command.length);
      const started = await startOperation('runCommand', {
        ...terms,
        command,
        nodes: nodes.length > 0 ? nodes : undefined,
      });
      const { id } = started.operation;
      if (wait) await follow(id, nodes.length === 1);
      else print(started, () => `Started ${id}. Read its output with "beachhead node output ${id}".`);
    });

  node
    .command('output <operation> [node...]')
    .description('print what a "node run" has printed so far, and exit 1 unless it has succeeded everywhere')
    .action(async (id: string, named: string[]) => {
      const { command } = await callApi<{ command: string[] }>('GET', `${pathOf(id)}/line`);
      tell(`$ ${command.map(shellQuote).join(' ')}`);
      const nodes = named.length > 0 ? named : (await callApi<CommandProgress>('GET', pathOf(id))).nodes;
      const shown = new Outputs(id, named.length === 1);
      await shown.add(nodes);
      shown.conclude(shown.all(), { command });
    });
}

/** The parser drops the first "--", and gives what came before and after it as one list. */
function wordsOfCommand(): string[] {
  const words = process.argv.slice(process.argv.indexOf('--') + 1);
  if (process.argv.includes('--') && words.length > 0) return words;
  throw invalid('command: is required after "--", as in "beachhead node run n1 -- uptime"');
}

/** Prints each node's output when it arrives, since an offline node may hold up the end for days. */
async function follow(id: string, isAlone: boolean): Promise<void> {
  tell(`Following ${id}. Ctrl-C leaves it running.`);
  const shown = new Outputs(id, isAlone);
  const addReported = async (): Promise<void> => {
    await shown.add((await callApi<CommandProgress>('GET', pathOf(id))).reported);
  };
  const ended = new AbortController();
  const showing = (async () => {
    // An outage is reported by what follows the operation.
    while (await setTimeout(1000, true, ended).catch(() => false)) await addReported().catch(() => undefined);
  })();
  const { nodes } = await resultOf<ResultOf<'runCommand'>>(id).finally(() => {
    ended.abort();
    return showing;
  });
  await addReported();
  shown.conclude(nodes.map((each) => shown.of(each.node) ?? each));
}

class Outputs {
  private readonly byNode = new Map<string, CommandOutput>();

  /** With `isAlone`, one node was named, and its output has no prefix. */
  constructor(
    private readonly id: string,
    private readonly isAlone: boolean,
  ) {}

  of(node: string): CommandOutput | undefined {
    return this.byNode.get(node);
  }

  all(): CommandOutput[] {
    return [...this.byNode.values()];
  }

  async add(nodes: string[]): Promise<void> {
    for (const node of nodes.filter((each) => !this.byNode.has(each))) {
      const found = await callApi<CommandOutput>('GET', `${pathOf(this.id)}/nodes/${segment('node', node)}`);
      const { stdout, stderr, ...outcome } = found;
      // The output of a thousand nodes is not kept once it has been printed.
      this.byNode.set(node, output.json ? found : outcome);
      if (output.json) continue;
      if (found.droppedBytes)
        tell(`The first ${formatBytes(found.droppedBytes)} that ${node} printed were dropped.`);
      process.stdout.write(this.asText(node, stdout));
      process.stderr.write(this.asText(node, stderr));
    }
  }

  conclude(nodes: CommandOutput[], more: object = {}): void {
    process.exitCode = nodes.every(({ state }) => state === 'succeeded') ? 0 : 1;
    const rows = nodes.map(({ node, state, exitStatus, reason }) => [node, state, exitStatus, reason]);
    if (output.json) print({ id: this.id, ...more, nodes }, String);
    else tell(table(['NODE', 'RESULT', 'EXIT', 'REASON'], rows));
  }

  /** Every line has its node's name, so that one node cannot print in the name of another. */
  private asText(node: string, printed = ''): string {
    const text = printable(printed);
    if (text === '') return text;
    const lines = text.replace(/\n$/, '').split('\n');
    return lines.map((line) => `${this.isAlone ? '' : `${node}: `}${line}\n`).join('');
  }
}
