import { join } from 'node:path';

/** This file runs from dist, and under jest from the source, which is one folder nearer. */
export const ROOT = join(__dirname, '..', '..', __filename.endsWith('.js') ? '..' : '.');
export const DIST = join(ROOT, 'dist');
export const CLI = join(DIST, 'cli', 'main.js');
export const IMAGE_CONTEXT = join(DIST, 'images');
