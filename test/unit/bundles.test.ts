import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const IMAGES = join(__dirname, '../../dist/images');
const bundles = readdirSync(IMAGES, { recursive: true }).filter((name) => name.endsWith('.js'));

// One such character makes V8 hold the whole source at two bytes a character. Write it as \uXXXX in a regular expression.
test.each(bundles)('%s has only ASCII', (name) => {
  expect(readFileSync(join(IMAGES, name), 'utf8').match(/.{0,40}\P{ASCII}/u)?.[0]).toBeUndefined();
});
