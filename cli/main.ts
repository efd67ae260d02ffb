#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { BeachheadError, hasCode, messageOf } from '../model/errors';
import { printable } from '../model/values/text';
import { VERSION } from '../model/version';
import { addAccessCommands } from './commands/access';
import { addCobblerCommands } from './commands/boot';
import { addClusterCommands } from './commands/clusters';
import { addDoctorCommand } from './commands/doctor';
import { addFleetFileCommands } from './commands/fleet-file';
import { addHostCommands } from './commands/host';
import { addImageCommands } from './commands/images';
import { addNodeCommands } from './commands/nodes';
import { addOperationCommands } from './commands/operations';
import { addProxyCommands } from './commands/proxies';
import { addSecretCommands } from './commands/secrets';
import { addTrustCommands } from './commands/trust';
import { output } from './output';

const EXIT = { failed: 1, badUsage: 2 };

const program = new Command('beachhead')
  .description('Runs a fleet of remote sites from one place')
  .version(VERSION)
  .option('--json', 'print one JSON value and nothing else on standard output')
  .configureHelp({ showGlobalOptions: true })
  .exitOverride()
  .on('option:json', () => {
    output.json = true;
  });

for (const add of [
  addHostCommands,
  addNodeCommands,
  addProxyCommands,
  addCobblerCommands,
  addClusterCommands,
  addOperationCommands,
  addTrustCommands,
  addFleetFileCommands,
  addSecretCommands,
  addImageCommands,
  addAccessCommands,
  addDoctorCommand,
])
  add(program);

// A reader such as "head" may leave early.
process.stdout.on('error', (error) => {
  process.exit(hasCode(error, 'EPIPE') ? 0 : EXIT.failed);
});

program.parseAsync().catch((error: unknown) => {
  const usage = error instanceof CommanderError;
  if (usage && error.exitCode === 0) return;
  const code = usage ? 'InvalidInput' : error instanceof BeachheadError ? error.code : 'Internal';
  const message = messageOf(error);
  if (!usage) process.stderr.write(`beachhead: ${printable(message)}\n`);
  if (output.json) process.stdout.write(`${JSON.stringify({ error: { code, message } })}\n`);
  const refused =
    !output.operationFailed && ['InvalidInput', 'TooLarge', 'NotFound', 'Conflict'].includes(code);
  process.exitCode = refused ? EXIT.badUsage : EXIT.failed;
});
