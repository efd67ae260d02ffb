import { spawn, type ChildProcess } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { BeachheadError } from '../../model/errors';

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export function findOnPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

/** Resolves when a child has ended or failed to start, with a description such as "exit status 1". */
export function endOf(child: ChildProcess): Promise<string> {
  return new Promise((resolve) => {
    child.once('error', (error) => {
      resolve(error.message);
    });
    child.once('exit', (status, signal) => {
      resolve(signal ?? `exit status ${String(status)}`);
    });
  });
}

/**
 * Runs a program to its end and returns its standard output. On failure, the error quotes the end of all its output.
 */
export function runProgram([program = '', ...words]: string[], input: string | Buffer = ''): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, words);
    let output = '';
    let everything = '';
    child.stdout.setEncoding('utf8').on('data', (text: string) => (output += text));
    for (const stream of [child.stdout, child.stderr.setEncoding('utf8')]) {
      stream.on('data', (text: string) => (everything = (everything + text).slice(-2000)));
    }
    child.stdin.on('error', () => undefined).end(input);
    child.once('error', reject);
    child.once('close', (status) => {
      if (status === 0) resolve(output);
      else
        reject(new BeachheadError('Internal', `${program} ${words.join(' ')} failed: ${everything.trim()}`));
    });
  });
}
