import { mkdir, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { BeachheadError, messageOf } from '../../model/errors';
import { condaPackage } from '../system/conda';
import { cacheDirectory } from '../system/files';
import { findOnPath, isExecutable } from '../system/programs';

const CONDA_PACKAGE = 'temporalio-cli=1.7.0';

/** Finds the `temporal` program: by setting, on PATH, from conda-forge, or by the SDK's own download. */
export async function findTemporal(
  named: string | undefined,
  announce: (message: string) => void,
): Promise<string> {
  if (named !== undefined) {
    const program = named.includes('/') ? named : findOnPath(named);
    if (program !== undefined && isExecutable(program)) return program;
    throw new BeachheadError('InvalidInput', `temporal.program: ${named} is not a program that can be run`);
  }
  const onPath = findOnPath('temporal');
  if (onPath !== undefined) return onPath;

  const failures: string[] = [];
  const fromConda = async (): Promise<string> =>
    join(await condaPackage(CONDA_PACKAGE, announce), 'bin', 'temporal');
  for (const obtain of [fromConda, (): Promise<string> => downloadWithSdk(announce)]) {
    try {
      return await obtain();
    } catch (error) {
      failures.push(`  ${messageOf(error).split('\n')[0] ?? ''}`);
    }
  }
  throw new BeachheadError(
    'Misconfigured',
    [
      'The "temporal" program is not on PATH, and could not be fetched:',
      ...failures,
      'Install it ("brew install temporal", or see https://docs.temporal.io/cli) and start again.',
      'Or set temporal.program to its path, or temporal.address to a Temporal that is running.',
    ].join('\n'),
  );
}

async function downloadWithSdk(announce: (message: string) => void): Promise<string> {
  const downloadDir = join(cacheDirectory(), 'tools', 'temporal-download');
  const downloaded = async (): Promise<string | undefined> =>
    (await readdir(downloadDir))
      .filter((name) => !name.endsWith('.downloading'))
      .map((name) => join(downloadDir, name))
      .find(isExecutable);

  await mkdir(downloadDir, { recursive: true });
  if ((await downloaded()) === undefined) {
    announce(`Downloading the Temporal CLI into ${downloadDir}`);
    // The SDK downloads only on the way to starting a server, so one is started and stopped.
    const { TestWorkflowEnvironment } = await import('@temporalio/testing');
    const executable = { type: 'cached-download', downloadDir } as const;
    await (await TestWorkflowEnvironment.createLocal({ server: { executable } })).teardown();
  }
  const program = await downloaded();
  if (program === undefined) throw new Error(`The SDK left no program in ${downloadDir}.`);
  return program;
}
