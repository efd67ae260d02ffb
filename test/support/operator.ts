import { Client, Connection } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/lib/proto-utils';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseToken } from '../../model/nodes/join-token';
import { tokenIn } from '../../scripts/src/api';
import { allHistories } from '../../scripts/src/lab/inspection';
import { eventually } from './conditions';
import { HISTORIES, savedHistories, typeOf } from './histories';
import { outcomeOf, succeeded, type Outcome } from './shell';

/** A fleet as its operator has it: the CLI, the HTTP API, and Temporal itself. */
export abstract class Operator {
  abstract cli(words: string[], input?: string): Promise<Outcome>;
  abstract get apiUrl(): string;
  abstract get apiToken(): string;
  abstract get temporalAddress(): string;

  async json(...words: string[]) {
    return JSON.parse(succeeded(await this.cli([...words, '--json'])));
  }

  async http(method: string, path: string, body?: unknown) {
    const headers = { authorization: `Bearer ${this.apiToken}`, connection: 'close' };
    if (body !== undefined) headers['content-type'] = 'application/json';
    const text = typeof body === 'string' ? body : JSON.stringify(body);
    const response = await fetch(`${this.apiUrl}/api/v1${path}`, { method, headers, body: text });
    return { status: response.status, headers: response.headers, body: await response.json() };
  }

  async metrics() {
    const headers = { authorization: `Bearer ${this.apiToken}`, connection: 'close' };
    return (await fetch(`${this.apiUrl}/metrics`, { headers })).text();
  }

  async invite(name: string, ...flags: string[]) {
    return withToken(await this.json('node', 'add', name, ...flags));
  }

  async connectUyuni(address: string, { user, password }, caFile: string) {
    succeeded(await this.cli(['secret', 'set', 'uyuni'], password));
    await this.json(
      'uyuni',
      'connect',
      address,
      '--user',
      user,
      '--password-secret',
      'uyuni',
      '--ca',
      caFile,
    );
  }

  createCluster(name: string, driver: string, initNode: string, file: string) {
    return this.json(
      'cluster',
      'create',
      name,
      '--driver',
      driver,
      '--init-node',
      initNode,
      '--config',
      file,
    );
  }

  /** A line of `cert list`. */
  async certificateStatus(role: string, name: string) {
    return (await this.http('GET', '/certificates')).body.find(
      (each) => each.role === role && each.name === name,
    );
  }

  async operation(id: string) {
    return (await this.http('GET', `/operations/${encodeURIComponent(id)}`)).body;
  }

  ended(id: string) {
    return eventually(async () => {
      const operation = await this.operation(id);
      expect(operation.endedAt).toBeDefined();
      return operation;
    });
  }

  /** One that has failed short of the step is not waited for. */
  async reaches(id: string, step: object) {
    const hasStep = expect.arrayContaining([expect.objectContaining(step)]);
    const { steps, error } = await eventually(async () => {
      const operation = await this.operation(id);
      if (!operation.error || !operation.steps?.length) expect(operation.steps).toEqual(hasStep);
      return operation;
    });
    expect({ steps, error }).toEqual({ steps: hasStep, error });
  }

  async withTemporal<T>(use: (client: Client) => Promise<T>) {
    const connection = await Connection.connect({
      address: this.temporalAddress,
      apiKey: this.apiToken,
      tls: false,
    });
    return use(new Client({ connection })).finally(() => connection.close());
  }

  /** The real `temporal` CLI, as the manual has it. */
  temporalCli(words: string[], token = this.apiToken) {
    const settings = {
      TEMPORAL_ADDRESS: this.temporalAddress,
      TEMPORAL_API_KEY: token,
      TEMPORAL_TLS: 'false',
    };
    return outcomeOf([process.env.TEST_TEMPORAL, ...words], { env: { ...process.env, ...settings } });
  }

  /** As from the Temporal UI. */
  execute(type: string, input: object) {
    const options = { taskQueue: 'beachhead', workflowId: `${type}-${crypto.randomUUID()}`, args: [input] };
    return this.withTemporal((client) => client.workflow.execute(type, options));
  }

  history(id: string) {
    return this.withTemporal((client) => client.workflow.getHandle(id).fetchHistory());
  }

  /** The id of the newest workflow of a type that has completed. */
  lastOf(type: string) {
    const query = `WorkflowType = '${type}' AND ExecutionStatus = 'Completed'`;
    return eventually(() =>
      this.withTemporal(
        async (client) =>
          (await client.workflow.list({ query })[Symbol.asyncIterator]().next()).value.workflowId,
      ),
    );
  }

  allHistories() {
    return this.withTemporal(allHistories);
  }

  /** With SAVE_HISTORIES=1, adds one for each type of workflow that has run here and has none yet. */
  async keepNewTypes() {
    if (!process.env.SAVE_HISTORIES) return;
    const known = new Set(savedHistories().map(typeOf));
    await this.withTemporal(async (client) => {
      for await (const { type, workflowId } of client.workflow.list({
        query: "ExecutionStatus = 'Completed'",
      })) {
        if (known.has(type)) continue;
        known.add(type);
        await this.keepHistory(type.replace(/[A-Z]/g, '-$&').toLowerCase(), workflowId);
      }
    });
  }

  /** With SAVE_HISTORIES=1, adds a history to those that every later version must replay. It replaces none. */
  async keepHistory(name: string, id: string) {
    const file = join(HISTORIES, `${name}.json`);
    if (!process.env.SAVE_HISTORIES || existsSync(file)) return;
    const history = JSON.parse(historyToJSON(await this.history(id)), (key, value) =>
      key === 'stackTrace' ? undefined : value,
    );
    writeFileSync(file, `${JSON.stringify({ workflowId: id, history })}\n`);
  }
}

export function withToken(invitation) {
  const text = tokenIn(invitation.joinCommand);
  return { ...invitation, tokenText: text, token: parseToken(text)! };
}
