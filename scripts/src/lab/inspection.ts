/** Looks into a lab from outside the product. */
import type { Client } from '@temporalio/client';
import { join } from 'node:path';
import { DIST } from '../../../adapters/system/installation';
import { hub, type Host } from './host';
import { SERVER_DATA } from './hub';

/** The store can be reached only from inside the lab. */
export async function keysInStore(): Promise<string[]> {
  const program = join(DIST, 'scripts/src/list-store.js');
  return (await hub.run([process.execPath, program, SERVER_DATA])).trim().split('\n');
}

/** The names of the containers and volumes on a host that mention some text. */
export async function thingsOn(host: Host, text = 'beachhead'): Promise<string[]> {
  const script = "$0 ps -a --format 'container {{.Names}}'; $0 volume ls --format 'volume {{.Name}}'";
  return (await host.run(['sh', '-ec', script, host.engine]))
    .split('\n')
    .filter((name) => name !== '' && name.includes(text))
    .sort();
}

export async function processesIn(host: Host, container: string): Promise<number[]> {
  return ((await host.run(['docker', 'top', container, '-o', 'pid'])).match(/\d+/g) ?? []).map(Number);
}

export async function processOfService(host: Host, service: string): Promise<number> {
  return Number(await host.run(['cat', `/run/${service}.service`]));
}

/** The bytes that have crossed a host's link, with their headers. */
export async function trafficOf(host: Host): Promise<Record<'received' | 'sent', number>> {
  const shown = await host.run(['ip', '-json', '-statistics', 'link', 'show', 'eth0']);
  const [{ stats64 }] = JSON.parse(shown) as [{ stats64: Record<'rx' | 'tx', { bytes: number }> }];
  return { received: stats64.rx.bytes, sent: stats64.tx.bytes };
}

/** The bytes that cross a host's link during `work`, in both directions. */
export async function bytesFor(host: Host, work: () => Promise<unknown>): Promise<number> {
  const total = (): Promise<number> => trafficOf(host).then(({ received, sent }) => received + sent);
  const before = await total();
  await work();
  return (await total()) - before;
}

/** Every history as text, with its payloads decoded. */
export async function allHistories(client: Client): Promise<string> {
  const texts: string[] = [];
  for await (const { history } of client.workflow.list().intoHistories())
    texts.push(stringsIn(history).join('\n'));
  return texts.join('\n');
}

function stringsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  if (ArrayBuffer.isView(value)) return [Buffer.from(value as Uint8Array).toString()];
  return value && typeof value === 'object' ? Object.values(value).flatMap(stringsIn) : [];
}
