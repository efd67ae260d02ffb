import { join } from 'node:path';

/** The package's root. The compiled file is in dist, one folder deeper than the source that jest runs. */
export const ROOT = join(__dirname, '..', '..', __filename.endsWith('.js') ? '..' : '.');
export const DIST = join(ROOT, 'dist');
export const CLI = join(DIST, 'cli', 'main.js');
export const IMAGE_CONTEXT = join(DIST, 'images');
