/** Prints every key in the store of a data directory. */
import { runToExit } from '../../workers/entry';
import { storeOf } from './store';

runToExit(async () => {
  console.log((await (await storeOf(process.argv[2] ?? '')).list('')).join('\n'));
});
