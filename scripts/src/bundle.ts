/** The second half of the build: the images' programs, the web page, the join script and the workflow bundle. */
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { build, type Plugin } from 'esbuild';
import { chmod, cp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { CLI, DIST, IMAGE_CONTEXT, ROOT } from '../../adapters/system/installation';
import { OPERATIONS_BY_SUBJECT } from '../../model/operations/table';
import { runToExit } from '../../workers/entry';

/** Loaded by our dependencies for features that a site never uses: bundling workflows, SSH, and other languages. */
const leaveOutUnused: Plugin = {
  name: 'leave-out-unused',
  setup(bundler) {
    bundler.onResolve({ filter: /^(webpack|memfs|unionfs|ssh2|\.\.\/locales\/index\.js)$/ }, ({ path }) => ({
      path,
      namespace: 'unused',
    }));
    bundler.onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: 'module.exports = {};' }));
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

/** One file for each program in place of node_modules, since every byte crosses a poor link. */
async function bundleImages(): Promise<void> {
  await build({
    absWorkingDir: ROOT,
    entryPoints: {
      node: 'workers/node/main.ts',
      'node-controller': 'workers/node/controller.ts',
      'proxy/proxy': 'workers/proxy/main.ts',
      ...Object.fromEntries(
        ['cache', 'salt', 'ssh-command', 'worker'].map((name) => [
          `proxy/${name}`,
          `workers/proxy/${name}.ts`,
        ]),
      ),
    },
    // A process keeps its whole source in memory.
    minifyWhitespace: true,
    minifySyntax: true,
    outdir: IMAGE_CONTEXT,
    bundle: true,
    platform: 'node',
    external: ['*.node'],
    // The SDK looks up its workflow modules as it loads, though only a workflow worker opens them.
    define: { 'require.resolve': 'String' },
    plugins: [leaveOutUnused, placeZeromq],
    logLevel: 'error',
  });
  await cp(join(ROOT, 'infra', 'Dockerfile'), join(IMAGE_CONTEXT, 'Dockerfile'));
}

async function bundlePage(): Promise<void> {
  await build({
    absWorkingDir: join(ROOT, 'api', 'web', 'page'),
    entryPoints: ['main.tsx', 'style.css', 'index.html'],
    loader: { '.html': 'copy' },
    outdir: join(DIST, 'page'),
    bundle: true,
    minify: true,
    format: 'esm',
    logLevel: 'error',
  });
}

/**
 * Each operation's workflow is in its subject's folder, in a file named after it. Every workflow run evaluates its
 * modules anew, and all of them together take 2 MB, so each is loaded only when its type is asked for.
 */
function workflowIndex(): string {
  const files = Object.entries(OPERATIONS_BY_SUBJECT).flatMap(([subject, operations]) =>
    Object.keys(operations).map((type) => [
      type,
      `./${subject}/${type.replace(/[A-Z]/g, '-$&').toLowerCase()}`,
    ]),
  );
  return [...files, ['lock', './lib/lock-workflow']]
    .map(
      ([
        type = '',
        file = '',
      ]) => `Object.defineProperty(exports, '${type}', { enumerable: true, get: () => require('${file}').${type} });
`,
    )
    .join('');
}

async function bundleWorkflows(): Promise<string> {
  const workflowsPath = join(DIST, 'workflows', 'index.js');
  await writeFile(workflowsPath, workflowIndex());
  const { code } = await bundleWorkflowCode({
    workflowsPath,
    payloadConverterPath: join(DIST, 'workflows', 'lib', 'payload-converter.js'),
    workflowInterceptorModules: [join(DIST, 'workflows', 'lib', 'interceptors.js')],
    logger: new DefaultLogger('ERROR'),
  });
  return code;
}

runToExit(async () => {
  await chmod(CLI, 0o755);
  for (const script of ['join.sh', 'mgrpxy-export.sh'])
    await cp(join(ROOT, 'infra', script), join(DIST, script));
  const [code] = await Promise.all([bundleWorkflows(), bundleImages(), bundlePage()]);
  await writeFile(join(DIST, 'workflow-bundle.js'), code);
});
