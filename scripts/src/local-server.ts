/** Runs `beachhead server` as a process of its own, for the demo and the tests. */
import { spawn, type ChildProcess } from 'node:child_process';
import { openSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { CLI } from '../../adapters/system/installation';
import { pollFor } from '../../adapters/system/waiting';
import { MINUTE } from '../../model/values/quantities';
import type { ServerInfo } from '../../workers/server';

export interface LocalServer {
  info: ServerInfo;
  child: ChildProcess;
  logFile: string;
}

/** This process's environment without its Beachhead and AWS settings, which may name a real fleet. */
export function isolatedEnvironment(data: string): NodeJS.ProcessEnv {
  // TRUST_LOCAL_USERS is kept: without it, the demo could not run on a machine that allows no network namespaces.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(BEACHHEAD|AWS)_/.test(name) || name === 'BEACHHEAD_TEMPORAL_TRUST_LOCAL_USERS',
  );
  return { ...Object.fromEntries(inherited), BEACHHEAD_DATA: data, AWS_EC2_METADATA_DISABLED: 'true' };
}

/** It listens on free loopback ports unless `flags` say otherwise. Its output goes to files, so it can outlive us. */
export async function startLocalServer(
  data: string,
  flags: string[] = [],
  env: NodeJS.ProcessEnv = {},
  [program = '', ...cli]: string[] = [process.execPath, CLI],
): Promise<LocalServer> {
  await mkdir(data, { recursive: true });
  const infoFile = join(data, 'server.json');
  const logFile = join(data, 'server.log');
  const words = [...cli, 'server', '--json', '--listen', '127.0.0.1:0', '--gateway', '127.0.0.1:0', ...flags];
  const child = spawn(program, words, {
    env: { ...isolatedEnvironment(data), ...env },
    stdio: ['ignore', openSync(infoFile, 'w'), openSync(logFile, 'a')],
  });
  const ready = async (): Promise<ServerInfo | undefined> => {
    if (child.exitCode !== null)
      throw new Error(`The server did not start:\n${await readFile(logFile, 'utf8')}`);
    const text = await readFile(infoFile, 'utf8');
    return text.includes('"api"') && text.endsWith('}\n') ? (JSON.parse(text) as ServerInfo) : undefined;
  };
  try {
    return { info: await pollFor(ready, 100, AbortSignal.timeout(3 * MINUTE)), child, logFile };
  } catch (error) {
    child.kill();
    throw error;
  }
}
