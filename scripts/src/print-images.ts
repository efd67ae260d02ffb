/** `npm run images`: prints the archives' paths, for `beachhead image push`. */
import { runToExit } from '../../workers/entry';
import { ensureImages } from './images';

runToExit(async () => {
  for (const { archive } of Object.values(await ensureImages())) console.log(archive);
});
