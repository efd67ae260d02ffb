/** What an operator does in a lab, for the benchmarks and the soak. */
import type { ResultOf } from '../../../model/operations/table';
import type { JoinLineView } from '../../../model/views';
import { Api } from '../api';
import type { Forwards } from '.';
import { hub, type Host } from './host';
import { SERVER_DATA } from './hub';

export async function beachhead<Value>(...words: string[]): Promise<Value> {
  return JSON.parse(await hub.run(['beachhead', ...words, '--json'])) as Value;
}

export function apiOf({ api }: Forwards): Api {
  return new Api(`http://127.0.0.1:${api}`, SERVER_DATA);
}

/** Returns the line that was pasted. */
export async function joinHost(host: Host, ...flags: string[]): Promise<string> {
  const { joinCommand } = await beachhead<JoinLineView>('node', 'add', host.name, ...flags);
  await host.run(['sh'], joinCommand);
  await beachhead('node', 'wait', host.name);
  return joinCommand;
}

export async function upgradeHost({ name }: Host): Promise<void> {
  const { sites } = await beachhead<ResultOf<'upgradeFleet'>>('upgrade', name);
  if (sites[0]?.state !== 'upgraded') throw new Error(`${name} was not upgraded: ${JSON.stringify(sites)}`);
}
