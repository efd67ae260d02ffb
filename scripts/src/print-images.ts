/** `npm run images`: prints the archives' paths, for `beachhead image push`. */
import { ensureImages } from '../../adapters/engine/image-build';
import { runToExit } from '../../workers/entry';

runToExit(async () => {
  for (const { archive } of Object.values(await ensureImages())) console.log(archive);
});
