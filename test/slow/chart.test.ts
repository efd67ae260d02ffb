import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { ROOT } from '../../adapters/system/installation';
import { runProgram } from '../../adapters/system/programs';
import { helmProgram } from '../../scripts/src/tools';
import { saved } from '../support/certificates';
import { removeScratch } from '../support/shell';

afterAll(removeScratch);

async function podWith(values: string, cacheSize = '2048') {
  const files = `global.config=${saved(`max_cache_size_mb: ${cacheSize}\n`)},global.httpd=${saved('httpd: {}\n')}`;
  const chart = join(ROOT, 'infra/helm/beachhead-proxy');
  const rendered = await runProgram([
    await helmProgram(),
    'template',
    chart,
    '--set-file',
    files,
    '--set',
    values,
  ]);
  return parseAllDocuments(rendered)
    .map((each) => each.toJS())
    .find(({ kind }) => kind === 'Deployment').spec.template.spec;
}

test.each([
  ['', 'Never'],
  ['pullPolicy=Always', 'Never'],
  ['image=beachhead-proxy:1', 'Never'],
  ['image=ops/beachhead-proxy:1', 'Never'],
  ['image=localhost:443/beachhead-proxy:1', 'Never'],
  ['image=registry.example.com/ops/beachhead-proxy:1', 'IfNotPresent'],
  ['image=registry:5000/beachhead-proxy:1,pullPolicy=Always', 'Always'],
  [`image=ops/beachhead-proxy@sha256:${'0'.repeat(64)}`, 'IfNotPresent'],
])('with the values "%s", the pull policy is %s', async (values, policy) =>
  expect((await podWith(values)).containers[0].imagePullPolicy).toBe(policy),
);

test("every emptyDir has a limit, and the cache's is above what the proxy may hold", async () => {
  const limits = async (values: string, cacheSize?: string) =>
    (await podWith(values, cacheSize)).volumes.flatMap(({ emptyDir }) =>
      emptyDir ? [emptyDir.sizeLimit] : [],
    );
  expect(await limits('')).toEqual(['12288Mi', '1Gi', '256Mi']);
  expect((await limits('cache.extraMb=100', '2000000'))[0]).toBe('2000100Mi');
  await expect(limits('', '500GB')).rejects.toThrow('plain number of megabytes');
});
