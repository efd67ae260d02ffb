import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { awaitServer, SERVER_DATA } from '../../scripts/src/lab/hub';
import { hub, type Lab, sh } from './lab';

/** The lab's server loses its data directory and its store, and a new one is restored from a backup. */
export async function restoreLab(lab: Lab, backup: string) {
  const [inUse, next] = ['settings.yaml', 'next.yaml'].map((name) => join(SERVER_DATA, name));
  const settings = parse(readFileSync(inUse, 'utf8'));
  // The lab starts the server again only when it has settings.
  rmSync(inUse);
  await sh(
    hub,
    'pid=$(cat /run/server.service); kill $pid; while kill -0 $pid; do sleep 0.1; done 2>/dev/null',
  );
  rmSync(SERVER_DATA, { recursive: true });
  mkdirSync(SERVER_DATA, { mode: 0o700 });

  writeFileSync(next, stringify({ ...settings, s3: { ...settings.s3, prefix: randomUUID() } }));
  await lab.json('server', 'restore', backup, '--settings', next);
  renameSync(next, inUse);
  await awaitServer();
}
