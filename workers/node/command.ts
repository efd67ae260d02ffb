/** The entry point of the container that runs one command on its host. */
import { terminationSignal } from '../../adapters/system/waiting';
import { CERTIFICATES_DIRECTORY } from '../../model/sites/engine';
import { CommandRunner } from '../../node/access/command-runner';
import { enteringHost } from '../../node/access/host-program';
import { CertificatesVolume } from '../../node/join/certificates-volume';
import { runToExit } from '../entry';

/** What a shell gives for a process that SIGTERM ended. */
const TERMINATED = 143;

runToExit(async () => {
  const shutdown = terminationSignal();
  const runner = new CommandRunner(process.argv[2] ?? '', new CertificatesVolume(CERTIFICATES_DIRECTORY));
  await runner.run(enteringHost(), shutdown);
  // The worker then tries again, in case this process had not taken the command yet.
  if (shutdown.aborted) process.exit(TERMINATED);
});
