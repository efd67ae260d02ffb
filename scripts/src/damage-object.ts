/** Cuts one object of a data directory's store to half its length. */
import { readWhole } from '../../adapters/store/object-store';
import { runToExit } from '../../workers/entry';
import { storeOf } from './store';

runToExit(async () => {
  const [data = '', key = ''] = process.argv.slice(2);
  const store = await storeOf(data);
  const content = await readWhole(store, key);
  if (!content) throw new Error(`The store has no ${key}.`);
  await store.write(key, content.subarray(0, content.length / 2));
});
