/** The operator's API, for scripts that must not pay for a start of the CLI at each call. */
import { Client, Connection } from '@temporalio/client';
import { DataDirectory } from '../../adapters/system/data-directory';
import { pollFor } from '../../adapters/system/waiting';
import { MINUTE } from '../../model/values/quantities';
import type { OperationDetail } from '../../model/views';

export class Api {
  constructor(
    readonly url: string,
    private readonly dataPath: string,
  ) {}

  async call<Value>(method: string, path: string, body?: object): Promise<Value> {
    const token = await new DataDirectory(this.dataPath).readSecret('api-token');
    const reply = await fetch(`${this.url}/api/v1${path}`, {
      method,
      headers: {
        authorization: `Bearer ${token ?? ''}`,
        ...(body && { 'content-type': 'application/json' }),
      },
      body: Buffer.isBuffer(body) ? body : body && JSON.stringify(body),
      signal: AbortSignal.timeout(3 * MINUTE),
    });
    if (!reply.ok) throw new Error(`${method} ${path} failed: ${await reply.text()}`);
    return reply.json() as Promise<Value>;
  }

  operation(id: string): Promise<OperationDetail> {
    return this.call('GET', `/operations/${encodeURIComponent(id)}`);
  }

  /** Waits for an operation to end, and keeps polling while the server is down. */
  ended(id: string, signal: AbortSignal): Promise<OperationDetail> {
    const look = async (): Promise<OperationDetail | undefined> => {
      const operation = await this.operation(id).catch(() => undefined);
      return operation?.state === 'running' ? undefined : operation;
    };
    return pollFor(look, 1000, signal);
  }
}

/** A client of a server's embedded Temporal, with that server's own token. */
export async function temporalClient(address: string, dataPath: string): Promise<Client> {
  const apiKey = await new DataDirectory(dataPath).readSecret('api-token');
  return new Client({ connection: Connection.lazy({ address, apiKey, tls: false }) });
}

export function tokenIn(joinCommand: string): string {
  const token = /bh1\/[^\s']+/.exec(joinCommand)?.[0];
  if (token === undefined) throw new Error('The join command holds no token.');
  return token;
}
