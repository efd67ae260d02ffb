/** The steps of `runCommand` and `runOnNode`. They pass a command's id, and never its words or its output. */
import { mapConcurrently } from '../../adapters/store/collection';
import { CommandRecords } from '../../adapters/store/commands';
import { notYet } from '../../adapters/temporal/worker-runtime';
import { nextWave } from '../../model/fleet/upgrade';
import { tokenRevoked } from '../../model/nodes/access';
import { outcomeOfTurn, reasonToGiveUp, type CommandOutcome } from '../../model/nodes/commands';
import type { NodeName } from '../../model/values/names';
import { formatDuration } from '../../model/values/quantities';
import { obstacleTo } from '../../services/nodes/access/permission';
import type { Services } from '../../services/services';

interface Turn {
  command: string;
  node: NodeName;
}

export type CommandWave =
  /** A canary that is `awaited` is not passed over while it is offline. */
  | { action: 'go'; nodes: NodeName[]; canary: boolean; awaited: boolean; named: boolean }
  | { action: 'wait'; node: NodeName }
  | { action: 'halt'; reason: string }
  | { action: 'end' };

export const commandActivities = ({ fleet, overview, operations }: Services) => {
  const recordsOf = (command: string): CommandRecords => new CommandRecords(fleet, command);

  return {
    /** With `patient`, it fails instead of answering "wait", so that Temporal does the waiting. */
    async chooseCommandWave(input: {
      command: string;
      proved: boolean;
      patient: boolean;
    }): Promise<CommandWave> {
      const { command, proved, patient } = input;
      const records = recordsOf(command);
      const { nodes, canary, wave, token, createdAt, timeout } = await records.request();
      const tried = new Set(await records.turns.names());
      const left = nodes.filter((node) => !tried.has(node));
      const [first] = left;
      if (first === undefined) return { action: 'end' };
      const halt = await records.haltReason();
      if (halt !== undefined) return { action: 'halt', reason: halt };
      if (!(await fleet.apiTokens.find(token))) return { action: 'halt', reason: tokenRevoked().message };
      const named = canary !== undefined && left.includes(canary);
      if (named || (!proved && left.length === 1))
        return {
          action: 'go',
          nodes: [named ? canary : first],
          canary: nodes.length > 1,
          awaited: true,
          named,
        };

      const online = new Set(
        (await overview.nodes()).flatMap(({ view }) => (view.state === 'ready' ? view.name : [])),
      );
      const sites = left.map((node) => ({ node, online: online.has(node), worker: false, proxies: [] }));
      const now = Date.now();
      const next = nextWave(sites, { wave }, { proved, now, spanOf: () => ({ from: now, until: Infinity }) });
      if ('nodes' in next)
        return { action: 'go', nodes: next.nodes, canary: !proved, awaited: false, named: false };
      if (now > createdAt + timeout)
        return {
          action: 'halt',
          reason: `No node was online to be the canary within ${formatDuration(timeout)}.`,
        };
      if (patient) throw notYet('No node is online to be the canary');
      return { action: 'wait', node: first };
    },

    /** A turn that exists is left as it is, so that neither a retry nor a second workflow can open it again. */
    async openTurns({ command, nodes }: { command: string; nodes: NodeName[] }): Promise<void> {
      const records = recordsOf(command);
      const startBy = Date.now() + (await records.request()).timeout;
      await mapConcurrently(nodes, async (node) => {
        if (!(await records.turns.has(node))) await records.turns.put(node, { format: 1, startBy });
      });
    },

    /**
     * Waits until each turn has ended or is waiting for its node, and gives the nodes that are waited for. A node that
     * went silent after it took the command is not among them: the command may be what has cut it off.
     */
    async followTurns({
      command,
      turns,
    }: {
      command: string;
      turns: { node: NodeName; operation: string }[];
    }): Promise<NodeName[]> {
      const away: NodeName[] = [];
      for (const { node, operation } of turns) {
        const { turn, claimed } = await recordsOf(command).factsOf(node);
        if (turn?.closed !== undefined) continue;
        // An operation that has not begun yet seems to have ended, so only a wait counts here.
        if (claimed || typeof (await operations.progressOf(operation)) === 'string')
          throw notYet(`${node} has not finished`);
        away.push(node);
      }
      return away;
    },

    /** Waits until a node has reported, or should be waited for no longer, and says why. */
    async awaitTurnEnd({ command, node }: Turn): Promise<string> {
      const records = recordsOf(command);
      const [request, facts, record] = await Promise.all([
        records.request(),
        records.factsOf(node),
        fleet.nodes.get(node),
      ]);
      if (facts.ending) return 'The node has reported.';
      const obstacle = (await obstacleTo(fleet, { node, token: request.token }))?.message;
      const isShutOut =
        !record?.identity || (await fleet.revocations.has({ kind: 'node', name: node, ...record.identity }));
      const reason = reasonToGiveUp(facts, request, { obstacle, isShutOut, now: Date.now() });
      if (reason === undefined) throw notYet(`${node} has not reported`);
      return reason;
    },

    /** After this the node cannot take the command, and stops it if it is running. `reason` is absent if its runner has ended. */
    async closeTurn({ command, node, reason }: Turn & { reason?: string }): Promise<CommandOutcome> {
      const records = recordsOf(command);
      const [request, facts] = await Promise.all([records.request(), records.factsOf(node)]);
      if (facts.turn && facts.turn.closed === undefined) {
        const obstacle = (await obstacleTo(fleet, { node, token: request.token }))?.message;
        const closed =
          reason ??
          reasonToGiveUp(facts, request, { obstacle, isShutOut: false, now: Date.now() }) ??
          'The process that ran it ended with no report, as it does in a reboot or a restart of the engine.';
        await records.turns.put(node, { ...facts.turn, closed });
      }
      return outcomeOfTurn(node, await records.factsOf(node));
    },

    /** No node starts the command after this. Gives the outcome of each node that is not among `followed`. */
    async haltCommand(input: {
      command: string;
      reason: string;
      followed: string[];
    }): Promise<CommandOutcome[]> {
      const records = recordsOf(input.command);
      await records.halt(input.reason);
      const followed = new Set(input.followed);
      const others = (await records.request()).nodes.filter((node) => !followed.has(node));
      return mapConcurrently(others, async (node) => outcomeOfTurn(node, await records.factsOf(node)));
    },
  } as const;
};
