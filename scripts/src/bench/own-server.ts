/** A real server, with its embedded Temporal and a real S3, on this machine's loopback. */
import type { Client } from '@temporalio/client';
import type { ChildProcess } from 'node:child_process';
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import type { Fleet } from '../../../adapters/store/fleet';
import { DataDirectory } from '../../../adapters/system/data-directory';
import { freePort } from '../../../adapters/system/ports';
import { endOf } from '../../../adapters/system/programs';
import { CONTROL_QUEUE } from '../../../model/operations/ids';
import { settings } from '../../../model/settings';
import { parseInput } from '../../../model/values/parse';
import type { Accepted } from '../../../model/views';
import { openFleet } from '../../../workers/server/first-start';
import { Api, temporalClient } from '../api';
import { startLocalGarage } from '../garage';
import { startLocalServer } from '../local-server';
import { temporalProgram } from '../tools';
import { childOf } from '../usage';

/** No image is ever fetched from here. */
const IMAGE = `localhost/none@sha256:${'0'.repeat(64)}`;

export class OwnServer {
  api!: Api;
  client!: Client;
  fleet!: Fleet;
  pids = { server: 0, temporal: 0, store: 0 };
  private readonly data: DataDirectory;
  private flags: string[] = [];
  private readonly children: ChildProcess[] = [];

  private constructor(readonly folder: string) {
    this.data = new DataDirectory(join(folder, 'data'));
  }

  static async during<Result>(use: (server: OwnServer) => Promise<Result>): Promise<Result> {
    const server = new OwnServer(await mkdtemp(join(tmpdir(), 'beachhead-bench-')));
    try {
      await server.setUp();
      return await use(server);
    } finally {
      while (server.children.length > 0) await end(server.children.pop());
      await rm(server.folder, { recursive: true, force: true });
    }
  }

  /** Registers a process to be ended together with the server. */
  adopt<Child extends ChildProcess>(child: Child): Child {
    this.children.push(child);
    return child;
  }

  /** Write records by hand only `meanwhile`: a server that runs would not see them in a large folder for minutes. */
  async restart(meanwhile?: () => Promise<unknown>): Promise<void> {
    await end(this.children.find(({ pid }) => pid === this.pids.server));
    await meanwhile?.();
    await this.start();
  }

  execute<Result>(type: string, workflowId: string, ...args: object[]): Promise<Result> {
    return this.client.workflow.execute(type, {
      taskQueue: CONTROL_QUEUE,
      workflowId,
      args,
    }) as Promise<Result>;
  }

  /** Starts an operation as a user would, and learns of its end from Temporal, which needs no polling. */
  async operate<Result>(path: string, body: object): Promise<Result> {
    const { operation } = await this.api.call<Accepted>('POST', path, body);
    return this.client.workflow.getHandle(operation.id).result() as Promise<Result>;
  }

  /** The number of requests that the store has had so far, counted from its log. */
  async storeRequests(): Promise<number> {
    return (
      (await readFile(join(this.folder, 's3.log'), 'utf8')).match(/ (GET|HEAD|PUT|DELETE) \//g)?.length ?? NaN
    );
  }

  private async setUp(): Promise<void> {
    const given = {
      s3: await startLocalGarage(
        join(this.folder, 's3'),
        (child) => (this.pids.store = this.adopt(child).pid ?? 0),
      ),
      certificates: { every: '30d' },
      images: { node: IMAGE, proxy: IMAGE },
    };
    await mkdir(this.data.path);
    await writeFile(this.data.file('settings.yaml'), stringify(given));
    this.flags = ['--gateway', `127.0.0.1:${await freePort()}`];
    await this.start();
    ({ fleet: this.fleet } = await openFleet(this.data, parseInput(settings, given)));
  }

  private async start(): Promise<void> {
    const env = { BEACHHEAD_TEMPORAL_PROGRAM: await temporalProgram() };
    const { info, child } = await startLocalServer(this.data.path, this.flags, env);
    this.pids.server = this.adopt(child).pid ?? 0;
    this.pids.temporal = await childOf(this.pids.server);
    this.api = new Api(info.api, this.data.path);
    this.client = await temporalClient(info.temporal, this.data.path);
  }
}

async function end(child: ChildProcess | undefined): Promise<void> {
  if (child?.kill()) await endOf(child);
}
