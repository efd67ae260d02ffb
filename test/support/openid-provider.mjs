/**
 * The real oidc-provider, with its own pages for development, which take any password. It has a process of its own
 * because jest cannot load it. Its one argument is JSON: where it listens, its clients, and each account's claims.
 */
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import process from 'node:process';
import Provider from 'oidc-provider';

const { port, crt, keyFile, clients, accounts } = JSON.parse(process.argv[2]);

const provider = new Provider(`https://localhost:${port}`, {
  clients,
  claims: { email: ['email', 'email_verified'], profile: ['preferred_username'], groups: ['groups'] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
});

createServer({ cert: readFileSync(crt), key: readFileSync(keyFile) }, provider.callback()).listen(
  port,
  '127.0.0.1',
  () => process.send('ready'),
);
