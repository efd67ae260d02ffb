import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { dataDirectoryIn, type LocalConnection } from '../../model/fleet/local-server';
import { unlessMissing, writeAtomically } from './files';

/** The server's own files. With an outside Temporal and S3, only the master key is irreplaceable. */
export class DataDirectory {
  readonly path: string;

  constructor(named?: string) {
    this.path = resolve(named || dataDirectoryIn(process.env, homedir()));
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
      | 'summaries'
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

  writeConnection(connection: LocalConnection): Promise<void> {
    return writeAtomically(this.file('connection.json'), JSON.stringify(connection));
  }
}
