/**
 * One file for each program in an image, in place of node_modules. Every byte crosses a poor link, and a process keeps
 * its whole source in memory, so what a site never uses is left out.
 */
import { build, type Plugin } from 'esbuild';
import { cp, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { IMAGE_CONTEXT, ROOT } from '../../adapters/system/installation';

/** Packages for bundling workflows, for SSH and for building images, and zod's other languages. */
const UNUSED_IMPORTS = /^(webpack|memfs|unionfs|ssh2|tar-fs|@balena\/dockerignore|\.\.\/locales\/index\.js)$/;

/** dockerode's BuildKit client, and all of undici but HTTP/1.1 requests, direct or through an HTTP proxy. */
const UNUSED_FILES = new RegExp(
  [
    'dockerode/lib/(session|buildkit)',
    'undici/lib/(web|mock|cache|interceptor)/',
    'undici/lib/handler/(retry|redirect|decorator)-handler',
    'undici/lib/dispatcher/(client-h2|h2c-client|balanced-pool|round-robin-pool|retry-agent|env-http|socks5)',
    'undici/lib/api/api-(stream|pipeline)',
  ]
    .map((path) => `node_modules/${path}`)
    .join('|'),
);

const leaveOutUnused: Plugin = {
  name: 'leave-out-unused',
  setup(bundler) {
    bundler.onResolve({ filter: UNUSED_IMPORTS }, ({ path }) => ({ path, namespace: 'unused' }));
    bundler.onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: 'module.exports = {};' }));
    // undici makes a CacheStorage as it loads.
    bundler.onLoad({ filter: UNUSED_FILES }, ({ path }) => ({
      contents: path.endsWith('cachestorage.js')
        ? 'exports.CacheStorage = class {};'
        : 'module.exports = {};',
    }));
  },
};

/** esbuild drops the unused members of a namespace only if the namespace is imported as such. */
const shakeZod: Plugin = {
  name: 'shake-zod',
  setup(bundler) {
    bundler.onLoad({ filter: /\.ts$/ }, async ({ path }) => ({
      contents: (await readFile(path, 'utf8')).replace("import { z } from 'zod'", "import * as z from 'zod'"),
      loader: 'ts',
    }));
  },
};

/** zeromq searches its package for a binary. The image has just the right one, beside the bundle. */
const placeZeromq: Plugin = {
  name: 'place-zeromq',
  setup(bundler) {
    bundler.onLoad({ filter: /zeromq.lib.load-addon\.js$/ }, () => ({
      contents: "exports.__esModule = true; exports.default = require('./zeromq.node');",
    }));
  },
};

export async function bundleImages(): Promise<void> {
  await build({
    absWorkingDir: ROOT,
    entryPoints: {
      node: 'workers/node/main.ts',
      'node-command': 'workers/node/command.ts',
      'node-controller': 'workers/node/controller.ts',
      'node-poller': 'workers/poller.ts',
      'node-tunnels': 'workers/node/tunnels.ts',
      'proxy/poller': 'workers/poller.ts',
      'proxy/proxy': 'workers/proxy/main.ts',
      ...Object.fromEntries(
        ['cache', 'mirroring-cache', 'salt', 'ssh-command', 'worker'].map((name) => [
          `proxy/${name}`,
          `workers/proxy/${name}.ts`,
        ]),
      ),
    },
    minifyWhitespace: true,
    minifySyntax: true,
    outdir: IMAGE_CONTEXT,
    bundle: true,
    platform: 'node',
    external: ['*.node'],
    // The SDK looks up its workflow modules as it loads, though only a workflow worker opens them.
    define: { 'require.resolve': 'String' },
    plugins: [leaveOutUnused, shakeZod, placeZeromq],
    logLevel: 'error',
  });
  await cp(join(ROOT, 'infra', 'Dockerfile'), join(IMAGE_CONTEXT, 'Dockerfile'));
}
