/** sshd runs this for each command that it is sent. It prints what to run in its place, or refuses. */
import { pipeline } from 'node:stream/promises';
import { commandFor } from '../../model/proxies/ssh-commands';
import { SSH_FILES } from '../../proxy/layout';
import { runToExit } from '../entry';

runToExit(async () => {
  const places = { ...SSH_FILES, https: process.argv[2] ?? '' };
  await pipeline([commandFor(process.env.SSH_ORIGINAL_COMMAND ?? '', places).join(' ')], process.stdout);
});
