/** The entry point of the node image. */
import { text } from 'node:stream/consumers';
import { localEngine } from '../../adapters/engine/connect';
import { keepWorker, uninstall } from '../../adapters/engine/worker-container';
import { WorkerExchange } from '../../adapters/engine/worker-exchange';
import { createLog } from '../../adapters/log';
import { CertificatesVolume } from '../../adapters/site/certificates-volume';
import { terminationSignal } from '../../adapters/waiting';
import { CERTIFICATES_DIRECTORY } from '../../model/site';
import { runToExit } from '../entry';
import { envoy } from './envoy';
import { install } from './install';
import { NodeWorker } from './worker';

runToExit(async () => {
  const [command, ...words] = process.argv.slice(2);
  const engine = localEngine();
  const stop = terminationSignal();
  switch (command) {
    case 'run':
      return new NodeWorker(new CertificatesVolume(CERTIFICATES_DIRECTORY), engine, createLog()).run(stop);
    case 'install': {
      const [image = '', socket] = words;
      return install(engine, { image, socket, token: (await text(process.stdin)).trim() }, stop);
    }
    case 'keep':
      return keepWorker(engine, words[0] ?? '');
    case 'guard':
      return new WorkerExchange(engine, CERTIFICATES_DIRECTORY).guard();
    case 'envoy':
      return envoy(engine, words[0] ?? '', stop);
    case 'uninstall':
      for (const each of await uninstall(engine, { keepImages: words.includes('--keep-images') }))
        console.log(`Removed ${each}`);
      return undefined;
    default:
      throw new Error(
        'The commands are "run", "install IMAGE SOCKET", "keep IMAGE", "guard", "envoy IMAGE" and "uninstall".',
      );
  }
});
