/** The entry point of the node image. */
import { text } from 'node:stream/consumers';
import { localEngine } from '../../adapters/engine/connect';
import { startWorkerIfStopped } from '../../adapters/engine/worker-container';
import { createLog } from '../../adapters/system/log';
import { terminationSignal } from '../../adapters/system/waiting';
import { CERTIFICATES_DIRECTORY } from '../../model/sites/engine';
import { runBootstrapTask } from '../../node/cluster/bootstrap-task';
import { WorkerReplacement } from '../../node/containers/worker-replacement';
import { untilSocketIsReplaced } from '../../node/host/engine-socket';
import { CertificatesVolume } from '../../node/join/certificates-volume';
import { install } from '../../node/join/install';
import { uninstall } from '../../node/join/uninstall';
import { runToExit } from '../entry';
import { NodeWorker } from './worker';

runToExit(async () => {
  const [command, ...words] = process.argv.slice(2);
  const engine = localEngine();
  const stop = terminationSignal();
  switch (command) {
    case 'run':
      return new NodeWorker(new CertificatesVolume(CERTIFICATES_DIRECTORY), engine, createLog()).run(
        untilSocketIsReplaced(stop),
      );
    // A command and not a flag, since an older image would ignore a flag and join without the refusal.
    case 'install-without-access':
    case 'install': {
      const [image = '', socket] = words;
      const token = (await text(process.stdin)).trim();
      return install(engine, { image, socket, token, refusesAccess: command !== 'install' }, stop);
    }
    case 'keep':
      return startWorkerIfStopped(engine, words[0] ?? '');
    case 'guard':
      return new WorkerReplacement(engine, CERTIFICATES_DIRECTORY).guard();
    // "envoy" runs the bootstrap task. Managers of every release use this command, so its name cannot change.
    case 'envoy':
      return runBootstrapTask(engine, words[0] ?? '', stop);
    case 'uninstall':
      for (const each of await uninstall(engine, { keepImages: words.includes('--keep-images') }))
        console.log(`Removed ${each}`);
      return undefined;
    default:
      throw new Error(
        'The commands are "run", "install[-without-access] IMAGE SOCKET", "keep IMAGE", "guard", "envoy IMAGE" and "uninstall".',
      );
  }
});
