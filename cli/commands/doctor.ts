import type { Command } from 'commander';
import { callApi } from '../../client/api';
import { hasCode, isOutageOf, messageOf } from '../../model/errors';
import type { Check } from '../../model/fleet/diagnosis';
import { print, table } from '../output';

export function addDoctorCommand(program: Command): void {
  program
    .command('doctor')
    .description('check Temporal, the store, the gateway, clocks and backups')
    .action(async () => {
      const checks = await callApi<Check[]>('GET', `/doctor?now=${Date.now()}`).catch(
        (error: unknown): Check[] => {
          if (!hasCode(error, 'Unavailable')) throw error;
          // A server that has lost its store cannot even check a token.
          return [
            {
              check: isOutageOf('store', error) ? 'store' : 'server',
              state: 'failed',
              message: messageOf(error),
            },
          ];
        },
      );
      print(checks, () =>
        table(
          ['CHECK', 'STATE', 'FOUND'],
          checks.map(({ check, state, message }) => [check, state, message]),
        ),
      );
      if (checks.some(({ state }) => state === 'failed')) process.exitCode = 1;
    });
}
