import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { shellQuote } from '../../../model/values/text';

/** The environment that the demo runs in: the lab, or this machine. */
export interface Stage {
  /** The command line that runs `beachhead` against this stage's server. */
  beachhead: (words: string[]) => string[];
  parentFolder: string;
  fqdn: string;
  /** What `proxy add` needs here beside the FQDN. */
  proxyFlags: string[];
  /** Absent if there is no engine. */
  site?: {
    /** Image archives that the server still lacks. */
    archives: string[];
    proxyUrl: string;
    /** The command line that runs a shell script on the host that joins. */
    onHost: (script: string) => string[];
    /** The same for the first or the second client, each a Debian system of its own. */
    onClient: (client: 1 | 2, script: string) => string[];
  };
  /** Instructions for exploring and ending a stage that is kept. */
  instructions: string;
  tearDown: () => Promise<void>;
}

let stepNumber = 0;

export function heading(text: string): void {
  console.log(`\n${++stepNumber}. ${text}`);
}

/** Shows a command as a person would type it, runs it, and shows and returns its output. */
export async function perform(
  shown: string | string[],
  [program = '', ...words]: string[],
  input = '',
): Promise<string> {
  console.log(`\n$ ${typeof shown === 'string' ? shown : shown.map(shellQuote).join(' ')}`);
  const child = spawn(program, words, { stdio: ['pipe', 'pipe', 'inherit'] });
  let output = '';
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    output += text;
    process.stdout.write(text);
  });
  child.stdin.on('error', () => undefined).end(input);
  const [status] = (await once(child, 'close')) as [number | null];
  if (status !== 0) throw new Error(`That command ended with status ${String(status)}.`);
  return output.trim();
}
