import { say } from '../../adapters/system/progress';
import { labObstacle } from '../../scripts/src/lab';
import {
  cloudInitCommand,
  composeProgram,
  ensurePrograms,
  garageProgram,
  minioPrograms,
  nginxProgram,
  obstacleTo,
  prometheusProgram,
  promtoolProgram,
  temporalProgram,
} from '../../scripts/src/tools';

const TEST_PROGRAMS = [
  'age',
  'atftp',
  'chromium',
  'squid',
  'ssh',
  'sshd',
  'openssl',
  'faketime',
  'docker-registry',
  'haproxy',
  'apt-ftparchive',
  'createrepo_c',
  'dnf',
  'podman',
  'python3',
  'rpmbuild',
  'rsync',
  'systemd-analyze',
  'tftp',
  'tinyproxy',
  'xz',
  'zsh',
  'zypper',
] as const;

/** Installs what the tests need, once, and leaves word of what could not be had. */
export default async function prepare() {
  const reasonOf = (attempt: Promise<unknown>) =>
    attempt.then(
      () => '',
      (error) => error.message,
    );

  process.env.TEST_TEMPORAL = await temporalProgram();
  process.env.TEST_WITHOUT_S3 = await reasonOf(garageProgram().then(minioPrograms));
  const noLab = (await labObstacle()) ?? obstacleTo([...TEST_PROGRAMS]);
  process.env.TEST_WITHOUT_LAB = noLab ? `The lab cannot run here: ${noLab}.` : '';
  if (!noLab) {
    await ensurePrograms([...TEST_PROGRAMS]);
    // Under CI the tests that use these have no network.
    await promtoolProgram();
    await prometheusProgram();
    await cloudInitCommand();
    await composeProgram();
    await nginxProgram();
  }

  for (const reason of [process.env.TEST_WITHOUT_S3, process.env.TEST_WITHOUT_LAB].filter(Boolean)) {
    if (process.env.CI) throw new Error(`Under CI no test may be skipped. ${reason}`);
    say(`\nSome tests will be skipped. ${reason}`);
  }
}
