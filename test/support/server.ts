import type { ChildProcess } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { CLI } from '../../adapters/system/installation';
import { endOf } from '../../adapters/system/programs';
import { startLocalGarage } from '../../scripts/src/garage';
import { isolatedEnvironment, startLocalServer, type LocalServer } from '../../scripts/src/local-server';
import { Operator } from './operator';
import { outcomeOf, removeScratch, scratch } from './shell';

const running = new Set<ChildProcess>();

/** The data directory of the server whose embedded Temporal is at each address. */
const temporalOwners = new Map<string, string>();

async function end(child, signal = 'SIGTERM') {
  running.delete(child);
  if (child.exitCode !== null || child.signalCode !== null) return 'ended already';
  child.kill(signal);
  return endOf(child);
}

/** For `afterAll`. The newest go first, since they may depend on the older. */
export async function stopEverything() {
  for (const child of [...running].reverse()) await end(child);
  temporalOwners.clear();
  removeScratch();
}

/** A real server process on loopback, with a real Temporal. */
export class TestServer extends Operator {
  local: LocalServer;
  /** What runs the CLI for the server, if not this Node as this user. */
  command?: string[];

  constructor(
    settings: object = {},
    readonly data = scratch(),
  ) {
    super();
    this.configure(settings);
  }

  /** A server that borrows another's embedded Temporal gets that one's token as its API key. */
  configure(settings: object) {
    const owner = temporalOwners.get(settings.temporal?.address);
    if (owner)
      settings = {
        ...settings,
        temporal: { apiKeyFile: join(owner, 'api-token'), tls: false, ...settings.temporal },
      };
    writeFileSync(join(this.data, 'settings.yaml'), stringify(settings));
  }

  storedFiles() {
    return readdirSync(join(this.data, 'store'), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name))
      .sort();
  }

  /** Without the audit trail, which also has what was refused, and what the server writes by itself meanwhile. */
  recordFiles() {
    return this.storedFiles().filter((file) => !/\/store\/(audit|events|health|servers)\//.test(file));
  }

  /** Sites find it where it was. */
  async restart(signal = 'SIGTERM') {
    await this.stop(signal);
    return this.start('--gateway', this.local.info.gateway[0]);
  }

  /** Sites find it where it was, and so does a browser. */
  startInPlace() {
    return this.start('--gateway', this.local.info.gateway[0], '--listen', new URL(this.apiUrl).host);
  }

  async start(...flags: string[]) {
    this.local = await startLocalServer(
      this.data,
      flags,
      {
        BEACHHEAD_TEMPORAL_PROGRAM: process.env.TEST_TEMPORAL,
      },
      this.command,
    );
    if (existsSync(join(this.data, 'temporal.db'))) temporalOwners.set(this.temporalAddress, this.data);
    running.add(this.local.child);
    return this;
  }

  stop(signal = 'SIGTERM') {
    return end(this.local.child, signal);
  }

  cli(words: string[], input = '') {
    return beachhead(words, { BEACHHEAD_DATA: this.data }, input);
  }

  file(name: string) {
    return readFileSync(join(this.data, name), 'utf8');
  }

  get apiUrl() {
    return this.local.info.api;
  }

  get apiToken() {
    return this.file('api-token').trim();
  }

  get temporalAddress() {
    return this.local.info.temporal;
  }
}

export function beachhead(words: string[], env: object, input = '') {
  return outcomeOf([process.execPath, CLI, ...words], {
    input,
    env: { ...isolatedEnvironment(scratch()), ...env },
  });
}

/** Has `stopEverything` end a process. */
export function adopt(child: ChildProcess) {
  running.add(child);
}

/** Starts a real S3 server, and returns the settings for it. */
export function startS3() {
  return startLocalGarage(join(scratch(), 's3'), adopt);
}

/** Two servers of one fleet, on one Temporal and one bucket. */
export async function startTwoServers() {
  const s3 = await startS3();
  const first = await new TestServer({ s3 }).start();
  const second = new TestServer({ s3, temporal: { address: first.temporalAddress } });
  writeFileSync(join(second.data, 'master.key'), first.file('master.key'));
  return [first, await second.start()];
}
