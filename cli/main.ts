#!/usr/bin/env node
import { CommanderError } from 'commander';
import { BeachheadError, hasCode, messageOf } from '../model/errors';
import { printable } from '../model/values/text';
import { output } from './output';
import { createProgram } from './program';

const EXIT = { failed: 1, badUsage: 2 };

// A reader such as "head" may leave early.
process.stdout.on('error', (error) => {
  process.exit(hasCode(error, 'EPIPE') ? 0 : EXIT.failed);
});

const program = createProgram();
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
