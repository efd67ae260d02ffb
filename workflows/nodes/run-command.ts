import { CancellationScope, condition, isCancellation, uuid4 } from '@temporalio/workflow';
import type { CommandWave } from '../../activities/control/commands';
import { haltsCommand, type CommandOutcome } from '../../model/nodes/commands';
import { NODE_OPERATIONS } from '../../model/nodes/operations';
import type { NodeName } from '../../model/values/names';
import { runChild } from '../lib/children';
import { reasonOf } from '../lib/failures';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { POLLING, READING_ALL, serverSteps, SLOW_POLLING } from '../lib/server-calls';

/** Runs a command on a canary, and then in waves. It halts at the first failure, and ends when every turn has. */
export const runCommand = operation(NODE_OPERATIONS.runCommand, async ({ command }, run) => {
  const turns = new Turns(command, run);
  const halt = (reason: string): Promise<CommandOutcome[]> =>
    CancellationScope.nonCancellable(() =>
      serverSteps('Let no further node start it', READING_ALL).haltCommand({
        command,
        reason,
        followed: turns.nodes,
      }),
    );
  const reason = await turns.giveAll().catch(async (error: unknown) => {
    await halt(reasonOf(error));
    throw error;
  });
  const others = await halt(reason);
  const outcomes = [...(await Promise.all(turns.running)), ...others];
  return { nodes: outcomes.sort((a, b) => (a.node < b.node ? -1 : 1)), warnings: [] };
});

class Turns {
  readonly nodes: NodeName[] = [];
  readonly running: Promise<CommandOutcome>[] = [];
  private readonly ended = new Map<string, CommandOutcome>();
  /** The nodes that the waves have gone on without. */
  private readonly away = new Set<string>();
  private proved = false;
  private failure: string | undefined;

  constructor(
    private readonly command: string,
    private readonly run: Runbook,
  ) {}

  /** Returns once no further node should start the command, and says why. */
  async giveAll(): Promise<string> {
    for (;;) {
      const wave = await this.nextWave();
      if (this.failure !== undefined || wave.action === 'end') break;
      if (wave.action === 'halt') return wave.reason;
      if (wave.action === 'go') await this.give(wave);
    }
    await condition(() => this.failure !== undefined || this.ended.size === this.nodes.length);
    return this.failure ?? 'The command has ended.';
  }

  private async nextWave(): Promise<CommandWave> {
    const { command, run } = this;
    const label = 'Choose the next wave';
    const wave = await serverSteps(label, READING_ALL).chooseCommandWave({
      command,
      proved: this.proved,
      patient: false,
    });
    if (wave.action !== 'wait') return wave;
    return run.step('Wait for a node to be the canary', ({ waitFor }) =>
      waitFor({ kind: 'site', name: wave.node }, () =>
        serverSteps(label, { ...READING_ALL, ...SLOW_POLLING }).chooseCommandWave({
          command,
          proved: false,
          patient: true,
        }),
      ),
    );
  }

  private async give({ nodes, canary, awaited, named }: CommandWave & { action: 'go' }): Promise<void> {
    const { command } = this;
    await serverSteps('Let the wave take the command').openTurns({ command, nodes });
    const turns = nodes.map((node) => ({
      node,
      operation: `runOnNode-${uuid4().replaceAll('-', '').slice(0, 10)}`,
    }));
    for (const { node, operation: id } of turns) {
      const turn = this.follow(node, id, canary);
      // It is awaited only at the end, and a rejection before that would fail the workflow at once.
      turn.catch(() => undefined);
      this.nodes.push(node);
      this.running.push(turn);
    }
    const isOver = (): boolean =>
      nodes.every((node) => this.ended.has(node) || (!awaited && this.away.has(node)));
    const polling = new CancellationScope();
    const findAway = async (): Promise<void> => {
      const away = await serverSteps('Follow the wave', POLLING).followTurns({ command, turns });
      for (const node of away) this.away.add(node);
    };
    polling.run(findAway).catch(() => undefined);
    await condition(isOver).finally(polling.cancel.bind(polling));
    if (named && !this.proved) this.failure ??= `The canary, ${nodes.join()}, did not run it.`;
  }

  private follow(node: NodeName, workflowId: string, canary: boolean): Promise<CommandOutcome> {
    const turn = { command: this.command, node };
    return this.run.step(`Run on ${node}${canary ? ', as the canary' : ''}`, async ({ waitFor, endAs }) => {
      const child = runChild('runOnNode', turn, { workflowId, parentClosePolicy: 'REQUEST_CANCEL' }).catch(
        (error: unknown) => {
          if (isCancellation(error) && CancellationScope.current().consideredCancelled) throw error;
          // Somebody has cancelled or terminated this turn alone.
          return serverSteps('Read the outcome').closeTurn({ ...turn, reason: reasonOf(error) });
        },
      );
      const outcome =
        (await Promise.race([child, condition(() => this.away.has(node) || this.ended.has(node))])) ??
        (await waitFor({ kind: 'site', name: node }, () => child));
      this.ended.set(node, outcome);
      this.proved ||= outcome.state === 'succeeded';
      if (haltsCommand(outcome)) this.failure ??= `The command halted at ${node}.`;
      if (outcome.state !== 'succeeded')
        endAs(outcome.state === 'skipped' ? 'skipped' : 'failed', outcome.reason);
      return outcome;
    });
  }
}
