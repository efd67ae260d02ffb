/** sshd runs this for each command that it is sent. It prints what to run in its place, or refuses. */
import { pipeline } from 'node:stream/promises';
import { commandFor } from '../../model/proxies/ssh-commands';
import { runToExit } from '../entry';

runToExit(async () => {
  const [publicKey = '', knownHosts = '', clientConfig = '', https = ''] = process.argv.slice(2);
  const words = commandFor(process.env.SSH_ORIGINAL_COMMAND ?? '', {
    publicKey,
    knownHosts,
    clientConfig,
    https,
  });
  await pipeline([words.join(' ')], process.stdout);
});
