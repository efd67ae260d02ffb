/** How long the CLI takes to start, beside Node itself. */
import { CLI } from '../../../adapters/system/installation';
import { runProgram } from '../../../adapters/system/programs';
import { median, secondsFor, type Figure } from './figures';

const ROUNDS = 31;

export async function measureStart(): Promise<Figure[]> {
  const ours: number[] = [];
  const bare: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    ours.push(await secondsFor(() => runProgram([process.execPath, CLI, '--help'])));
    bare.push(await secondsFor(() => runProgram([process.execPath, '-e', '0'])));
  }
  return [
    { what: 'Milliseconds for "beachhead --help"', value: 1000 * median(ours) },
    { what: '  to "node -e 0"', value: median(ours, bare), target: ['below', 3] },
  ];
}
