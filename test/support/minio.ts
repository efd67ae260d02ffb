import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../adapters/system/ports';
import { runProgram } from '../../adapters/system/programs';
import { minioPrograms } from '../../scripts/src/tools';
import { eventually } from './conditions';
import { adopt } from './server';
import { scratch } from './shell';

export const MINIO_REGION = 'eu-central-1';

/** A real MinIO, which has AWS's policies and Object Lock. Its bucket "locked" keeps every version for a day. */
export async function startMinio() {
  const [{ minio, mc }, folder, address] = [
    await minioPrograms(),
    scratch(),
    `127.0.0.1:${await freePort()}`,
  ];
  const env = {
    HOME: folder,
    MINIO_ROOT_USER: 'owner',
    MINIO_ROOT_PASSWORD: 'owners-password',
    MINIO_SITE_REGION: MINIO_REGION,
    MINIO_BROWSER: 'off',
    MINIO_UPDATE: 'off',
  };
  adopt(spawn(minio, ['server', '--address', address, join(folder, 'data')], { env, stdio: 'ignore' }));
  const admin = (...words: string[]) =>
    runProgram([
      'env',
      `MC_HOST_s3=http://owner:owners-password@${address}`,
      mc,
      '--config-dir',
      folder,
      ...words,
    ]);
  await eventually(() => admin('mb', '--ignore-existing', '--with-lock', 's3/locked'));
  await admin('retention', 'set', '--default', 'compliance', '1d', 's3/locked');

  /** Gives a user this policy, and returns the server's settings for that user. */
  async function grant(user: string, policy: string) {
    const [file, secretAccessKeyFile, secret] = [
      join(folder, `${user}.json`),
      join(folder, user),
      'users-password',
    ];
    writeFileSync(file, policy.replaceAll('BUCKET', 'locked'));
    writeFileSync(secretAccessKeyFile, secret);
    await admin('admin', 'user', 'add', 's3', user, secret);
    await admin('admin', 'policy', 'create', 's3', user, file);
    await admin('admin', 'policy', 'attach', 's3', user, '--user', user);
    return {
      bucket: 'locked',
      region: MINIO_REGION,
      endpoint: `http://${address}`,
      accessKeyId: user,
      secretAccessKeyFile,
    };
  }
  return { admin, grant };
}
