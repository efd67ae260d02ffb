import { z } from 'zod';
import {
  commandEnding,
  commandStreams,
  storedCommand,
  storedTurn,
  type CommandReport,
  type CommandStreams,
  type StoredCommand,
  type TurnFacts,
} from '../../model/nodes/commands';
import { BeachheadError } from '../../model/errors';
import { parseJson } from '../../model/values/parse';
import { seal, unseal, type MasterKey } from '../pki/sealing';
import { Collection, mapConcurrently } from './collection';
import { readWhole, type ObjectStore } from './object-store';

const FOLDER = 'commands/';

const storedHalt = z.object({ format: z.literal(1), reason: z.string() });
const storedEnding = commandEnding.extend({ format: z.literal(1) });

/** All that the store holds of one command. Each object has one writer, so none needs a conditional write. */
export class CommandRecords {
  readonly turns: Collection<typeof storedTurn>;
  readonly endings: Collection<typeof storedEnding>;
  private readonly folder: string;
  private readonly requests: Collection<typeof storedCommand>;
  private readonly halts: Collection<typeof storedHalt>;

  constructor(
    private readonly fleet: { store: ObjectStore; master: MasterKey },
    readonly id: string,
  ) {
    const { store } = fleet;
    this.folder = FOLDER + id;
    this.requests = new Collection(store, this.folder, storedCommand);
    this.halts = new Collection(store, this.folder, storedHalt);
    this.turns = new Collection(store, `${this.folder}/turns`, storedTurn);
    this.endings = new Collection(store, `${this.folder}/endings`, storedEnding);
  }

  static async idsIn(store: ObjectStore): Promise<string[]> {
    return [...new Set((await store.list(FOLDER)).map((key) => key.split('/')[1] ?? ''))];
  }

  create(words: string[], terms: Omit<StoredCommand, 'format' | 'sealedWords'>): Promise<void> {
    const sealedWords = this.fleet.master.sealText(this.folder, JSON.stringify(words));
    return this.requests.put('request', { format: 1, sealedWords, ...terms });
  }

  async request(): Promise<StoredCommand> {
    const found = await this.requests.get('request');
    if (found) return found;
    throw noSuchCommand(this.id);
  }

  wordsOf({ sealedWords }: StoredCommand): string[] {
    return parseJson(z.array(z.string()), this.fleet.master.openText(this.folder, sealedWords), this.id);
  }

  async haltReason(): Promise<string | undefined> {
    return (await this.halts.get('halt'))?.reason;
  }

  /** The first reason stays. */
  async halt(reason: string): Promise<void> {
    if (!(await this.halts.getIfSound('halt'))) await this.halts.put('halt', { format: 1, reason });
  }

  /** The ids of the processes on a node that have asked for the command line. A claim is its key alone. */
  async claimsOf(node: string): Promise<string[]> {
    const folder = `${this.folder}/claims/${node}/`;
    return (await this.fleet.store.list(folder)).map((key) => key.slice(folder.length));
  }

  addClaim(node: string, runner: string): Promise<void> {
    return this.fleet.store.write(`${this.folder}/claims/${node}/${runner}`, Buffer.from('\n'));
  }

  async factsOf(node: string): Promise<TurnFacts> {
    // The turn before the claims: a claim that is not there once the turn has closed will be refused.
    const turn = await this.turns.get(node);
    const [claims, ending, halt] = await Promise.all([
      this.claimsOf(node),
      this.endings.get(node),
      this.haltReason(),
    ]);
    return { turn, claimed: claims.length > 0, ending, halt };
  }

  /** The output goes first, so that a node with an ending always has one. */
  async saveReport(node: string, { ending, streams }: CommandReport): Promise<void> {
    const { store, master } = this.fleet;
    const key = this.outputOf(node);
    await store.write(key, seal(master.keyFor(key), Buffer.from(JSON.stringify(streams))));
    await this.endings.put(node, { format: 1, ...ending });
  }

  async streamsOf(node: string): Promise<CommandStreams | undefined> {
    const { store, master } = this.fleet;
    const key = this.outputOf(node);
    const sealed = await readWhole(store, key);
    return sealed && parseJson(commandStreams, String(unseal(master.keyFor(key), sealed, key)), key);
  }

  /** When it ended, or if that was not recorded, when it began. */
  async lastChangedAt(): Promise<number> {
    const { store } = this.fleet;
    const at =
      (await store.writtenAt(this.halts.keyOf('halt'))) ??
      (await store.writtenAt(this.requests.keyOf('request')));
    return at?.getTime() ?? 0;
  }

  /** The request goes first. If it outlived the claims, a node could be given the command again. */
  async delete(): Promise<void> {
    const { store } = this.fleet;
    await this.requests.delete('request');
    await mapConcurrently(await store.list(`${this.folder}/`), (key) => store.delete(key));
  }

  private outputOf(node: string): string {
    return `${this.folder}/outputs/${node}`;
  }
}

export function noSuchCommand(id: string): BeachheadError {
  return new BeachheadError(
    'NotFound',
    `There is no command ${id}. Commands are kept for a week, and are in no backup.`,
  );
}
