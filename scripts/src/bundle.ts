/** The second half of the build: the images' programs, the web page, the join script and the workflow bundle. */
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { build, type Plugin } from 'esbuild';
import { chmod, cp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { CLI, DIST, ROOT } from '../../adapters/system/installation';
import { OPERATIONS_BY_SUBJECT } from '../../model/operations/table';
import { runToExit } from '../../workers/entry';
import { bundleImages } from './bundle-images';

const ZOD_LOCALES = require.resolve('zod/v4/locales');

/** They would be half of the page's script. */
const WITHOUT_ZOD_LOCALES: Plugin = {
  name: 'without-zod-locales',
  setup(bundler) {
    bundler.onLoad({ filter: /zod\/v4\/locales\/index\.js$/ }, () => ({ contents: '' }));
  },
};

async function bundlePage(): Promise<void> {
  await build({
    absWorkingDir: join(ROOT, 'api', 'web', 'page'),
    entryPoints: ['main.tsx', 'style.css', 'index.html', 'icon.svg'],
    loader: { '.html': 'copy', '.svg': 'copy' },
    plugins: [WITHOUT_ZOD_LOCALES],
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
    // Each run would evaluate zod's messages in sixty other languages.
    webpackConfigHook: (config) => ({
      ...config,
      resolve: { ...config.resolve, alias: { ...(config.resolve?.alias as object), [ZOD_LOCALES]: false } },
    }),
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
