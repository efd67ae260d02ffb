import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { unlessMissing, writeAtomically } from './files';

/** How a CLI on the server's own machine finds the server. */
export interface LocalConnection {
  url: string;
  /** The fleet CA, when the API uses TLS. */
  ca?: string;
}

/** The server's own files. With an outside Temporal and S3, only the master key is irreplaceable. */
export class DataDirectory {
  readonly path: string;

  constructor(named = process.env.BEACHHEAD_DATA) {
    const shared = process.env.XDG_DATA_HOME ?? join(homedir(), '.local', 'share');
    this.path = named ? resolve(named) : join(shared, 'beachhead');
  }

  file(
    name:
      | 'master.key'
      | 'api-token'
      | 'connection.json'
      | 'settings.yaml'
      | 'temporal.db'
      | 'temporal-sockets'
      | 'store'
      | 'uploads',
  ): string {
    return join(this.path, name);
  }

  async readSecret(name: 'master.key' | 'api-token'): Promise<string | undefined> {
    return (await unlessMissing(readFile(this.file(name), 'utf8')))?.trim();
  }

  writeSecret(name: 'master.key' | 'api-token', value: string): Promise<void> {
    return writeAtomically(this.file(name), `${value}\n`);
  }

  async readConnection(): Promise<LocalConnection | undefined> {
    const text = await unlessMissing(readFile(this.file('connection.json'), 'utf8'));
    return text === undefined ? undefined : (JSON.parse(text) as LocalConnection);
  }

  writeConnection(connection: LocalConnection): Promise<void> {
    return writeAtomically(this.file('connection.json'), JSON.stringify(connection));
  }
}
