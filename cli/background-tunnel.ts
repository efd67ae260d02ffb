/** The process that `cluster credentials --tunnel` leaves behind, since `eval "$(…)"` waits for the command to end. */
import { fork } from 'node:child_process';
import { mkdir, open, readFile, writeFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { openTunnel } from '../client/tunnels';
import { BeachheadError, hasCode, messageOf, type ErrorCode } from '../model/errors';
import { SECOND } from '../model/values/quantities';
import { tell } from './output';

const PID_FILE = 'tunnel.pid';
const LOG_FILE = 'tunnel.log';

interface Plan {
  nodes: string[];
  port: number;
  /** Where the credentials are. */
  directory: string;
  expiresAt: string;
}

type Answer = { address: string } | { code: ErrorCode; message: string };

/** Resolves once a first tunnel has opened, and the process listens. */
export async function startTunnel(plan: Plan): Promise<{ address: string; pid: number }> {
  await mkdir(plan.directory, { recursive: true, mode: 0o700 });
  const logFile = join(plan.directory, LOG_FILE);
  const log = await open(logFile, 'w', 0o600);
  const child = fork(__filename, { detached: true, stdio: ['ignore', 'ignore', log.fd, 'ipc'] });
  const answer = await new Promise<Answer>((resolve) => {
    const ended = (): void => {
      resolve({ code: 'Internal', message: `The tunnel's process has ended. See ${logFile}.` });
    };
    child.once('message', resolve).once('disconnect', ended).once('error', ended).send(plan);
  });
  await log.close();
  if (child.connected) child.disconnect();
  child.unref();
  if ('code' in answer) throw new BeachheadError(answer.code, answer.message);
  return { ...answer, pid: child.pid ?? 0 };
}

/** Ends when the credentials expire, are deleted or are replaced by others with a tunnel, or the token is revoked. */
async function serve({ nodes, port, directory, expiresAt }: Plan): Promise<void> {
  const { listenForTunnels } = await import('../adapters/system/tunnel-listener.js');
  const openToAny = failingOver(nodes, String(port));
  (await openToAny()).destroy();
  const { address } = await listenForTunnels(
    { host: '127.0.0.1', port: 0 },
    {
      open: openToAny,
      allowVisits: false,
      onTrouble: (error) => {
        tell(`${new Date().toISOString()} ${messageOf(error)}`);
        if (hasCode(error, 'Unauthorized')) process.exit(1);
      },
    },
  );
  const pidFile = join(directory, PID_FILE);
  await writeFile(pidFile, `${process.pid}\n`);
  process.send?.({ address } satisfies Answer);
  const isCurrent = async (): Promise<boolean> =>
    Number(await readFile(pidFile, 'utf8').catch(() => '')) === process.pid;
  while (Date.now() < Date.parse(expiresAt) && (await isCurrent())) await setTimeout(SECOND);
  process.exit(0);
}

/** Stays with a manager while that one answers, and then tries the others. */
function failingOver(nodes: string[], port: string): () => Promise<Socket> {
  let order = nodes;
  return async () => {
    const failures: unknown[] = [];
    for (const node of order) {
      try {
        const socket = await openTunnel(node, port);
        order = [...new Set([node, ...order])];
        return socket;
      } catch (error) {
        failures.push(error);
      }
    }
    throw failures[0];
  };
}

if (require.main === module)
  process.once('message', (plan: Plan) => {
    serve(plan).catch((error: unknown) => {
      const code = error instanceof BeachheadError ? error.code : 'Internal';
      process.send?.({ code, message: messageOf(error) } satisfies Answer, () => process.exit(1));
    });
  });
