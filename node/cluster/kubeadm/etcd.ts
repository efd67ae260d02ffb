import { createWriteStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import { MINUTE } from '../../../model/values/quantities';
import { JsonClient, STATUS_TIMEOUT, type ClientTls } from './json-client';

const GENERATION_KEY = btoa('/beachhead/generation');

/** Ids are 64-bit, so they stay strings. etcd's JSON gateway omits fields that are zero or false. */
export interface EtcdStatus {
  header: { member_id: string };
  version: string;
  leader?: string;
  raftAppliedIndex?: string;
}

export interface EtcdMember {
  ID: string;
  /** Absent until the member has started. */
  name?: string;
  peerURLs: string[];
  clientURLs?: string[];
  isLearner?: boolean;
}

/** This host's etcd, through its JSON gateway. */
export class Etcd {
  private readonly client: JsonClient;

  constructor(
    private readonly url: string,
    tls: ClientTls,
  ) {
    this.client = new JsonClient('etcd', tls);
  }

  /** Returns undefined if the member does not answer, which is the case after a restart without quorum. */
  status(url = this.url): Promise<EtcdStatus | undefined> {
    return this.post<EtcdStatus>('maintenance/status', {}, STATUS_TIMEOUT, url).catch(() => undefined);
  }

  async members(): Promise<EtcdMember[]> {
    return (
      (await this.post<{ members: EtcdMember[] }>('cluster/member/list', {}, STATUS_TIMEOUT))?.members ?? []
    );
  }

  async remove({ ID }: EtcdMember): Promise<void> {
    await this.post('cluster/member/remove', { ID });
  }

  /** The read goes through the leader, so it also proves a quorum. */
  async generation(): Promise<number> {
    const found = await this.post<{ kvs?: { value: string }[] }>(
      'kv/range',
      { key: GENERATION_KEY },
      STATUS_TIMEOUT,
    );
    return Number.parseInt(atob(found?.kvs?.[0]?.value ?? '')) || 1;
  }

  async setGeneration(generation: number): Promise<void> {
    await this.post('kv/put', { key: GENERATION_KEY, value: btoa(String(generation)) });
  }

  /** Saves a snapshot. etcd streams it as lines of JSON, and ends it with a SHA-256 that a restore checks. */
  snapshot(path: string): Promise<void> {
    return this.client.open(
      `${this.url}/v3/maintenance/snapshot`,
      { method: 'POST', body: {}, within: 10 * MINUTE },
      async ({ body }) => {
        async function* blobs(): AsyncGenerator<Buffer> {
          for await (const line of createInterface({ input: body })) {
            const { result, error } = JSON.parse(line) as {
              result?: { blob?: string };
              error?: { message: string };
            };
            if (!result) throw new Error(error?.message ?? 'it sent no snapshot');
            yield Buffer.from(result.blob ?? '', 'base64');
          }
        }
        await pipeline(blobs, createWriteStream(path, { mode: 0o600 }));
      },
    );
  }

  private post<Value>(
    path: string,
    body: object,
    within?: number,
    url = this.url,
  ): Promise<Value | undefined> {
    return this.client.call<Value>(`${url}/v3/${path}`, { method: 'POST', body, within });
  }
}
