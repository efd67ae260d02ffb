import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { invalid } from '../model/errors';
import { tell } from './output';

export function hasTerminal(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY;
}

/** Asks each question at the terminal, and does not show what is typed. */
export async function askSecretly(...questions: string[]): Promise<string[]> {
  const unseen = new Writable({
    write: (_chunk, _encoding, done): void => {
      done();
    },
  });
  // No history, or the up arrow could fill in the confirmation of a passphrase.
  const terminal = createInterface({ input: process.stdin, output: unseen, terminal: true, historySize: 0 });
  const lines = terminal[Symbol.asyncIterator]();
  const answers: string[] = [];
  try {
    for (const question of questions) {
      tell(question);
      const line = await lines.next();
      if (line.done) throw invalid('Nothing was entered, and nothing was changed.');
      answers.push(line.value);
    }
    return answers;
  } finally {
    terminal.close();
  }
}

/** Asks one question at the terminal. */
export async function ask(question: string): Promise<string> {
  process.stderr.write(question);
  return (await readLine()).trim();
}

/** The next line of standard input, without waiting for its end. Empty if there is none. */
export async function readLine(): Promise<string> {
  const lines = createInterface({ input: process.stdin, terminal: false });
  try {
    for await (const line of lines) return line;
    return '';
  } finally {
    lines.close();
  }
}
