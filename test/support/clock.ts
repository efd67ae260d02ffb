import { existsSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CLI } from '../../adapters/system/installation';
import { scratch } from './shell';

export function faketimeLibrary() {
  return readdirSync('/usr/lib')
    .map((folder) => join('/usr/lib', folder, 'faketime/libfaketimeMT.so.1'))
    .find((path) => existsSync(path))!;
}

/** A server's clock, which a test can put forward while it runs. Its timers and its Temporal keep the real time. */
export class ServerClock {
  private readonly file = join(scratch(), 'offset');
  private offset = 0;

  /** For `TestServer.command`. */
  readonly command = [
    'env',
    `LD_PRELOAD=${faketimeLibrary()}`,
    `FAKETIME_TIMESTAMP_FILE=${this.file}`,
    'FAKETIME_CACHE_DURATION=1',
    'FAKETIME_DONT_FAKE_MONOTONIC=1',
    'NO_FAKE_STAT=1',
    process.execPath,
    CLI,
  ];

  constructor() {
    this.advance(0);
  }

  now() {
    return Date.now() + this.offset;
  }

  /** The server follows within two seconds. */
  advance(milliseconds: number) {
    this.offset += milliseconds;
    writeFileSync(`${this.file}.new`, `+${Math.round(this.offset / 1000)}\n`);
    renameSync(`${this.file}.new`, this.file);
  }
}
