/** A program: `socket-relay FOLDER PORT...` offers each loopback port as the Unix socket FOLDER/PORT. */
import { rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { splice } from '../system/sockets';

const [folder = '', ...ports] = process.argv.slice(2);

// A socket's path is limited to about 100 bytes, so relative paths are used.
process.chdir(folder);
for (const port of ports) {
  rmSync(port, { force: true });
  createServer((client) => {
    splice(client, connect({ host: '127.0.0.1', port: Number(port), noDelay: true }));
  }).listen({ path: `./${port}` });
}
