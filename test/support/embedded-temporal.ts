import { runProgram } from '../../adapters/system/programs';
import type { TestServer } from './server';

/** The words with which the `temporal` CLI onboards ID.example.com, as the workflow ID. */
export const onboardingWords = (id: string) => [
  ...['workflow', 'start', '--task-queue', 'beachhead', '--type', 'onboardProxy', '--workflow-id', id],
  ...['--input', JSON.stringify({ fqdn: `${id}.example.com` })],
];

/** The TCP addresses on which a process listens, in this test's network. */
export async function listenersOf(pid: number) {
  const lines = (await runProgram(['ss', '-ltnpH'])).split('\n');
  return lines.filter((line) => line.includes(`pid=${pid},`)).map((line) => line.split(/\s+/)[3]);
}

/** The process id of a server's embedded Temporal. */
export const temporalOf = async ({ local }: TestServer) =>
  Number(await runProgram(['pgrep', '-P', String(local.child.pid), 'temporal']));
