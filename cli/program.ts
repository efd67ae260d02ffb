import { Command } from 'commander';
import { VERSION } from '../model/version';
import { addAccessCommands } from './commands/access';
import { addAddressesCommand } from './commands/addresses';
import { addAuditCommand } from './commands/audit';
import { addCobblerCommands } from './commands/boot';
import { addClusterCommands } from './commands/clusters';
import { addCompletionCommand } from './commands/completion';
import { addDoctorCommand } from './commands/doctor';
import { addFleetFileCommands } from './commands/fleet-file';
import { addHealthCommands } from './commands/health';
import { addHostCommands } from './commands/host';
import { addImageCommands } from './commands/images';
import { addInvitationCommands } from './commands/invitations';
import { addLoginCommands } from './commands/login';
import { addNodeCommands } from './commands/nodes';
import { addOperationCommands } from './commands/operations';
import { addProxyCommands } from './commands/proxies';
import { addSavingsCommand } from './commands/savings';
import { addSecretCommands } from './commands/secrets';
import { addTrustCommands } from './commands/trust';
import { output } from './output';

/** Builds every command and runs none, so that the manual's reference can be generated from them. */
export function createProgram(): Command {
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
    addAddressesCommand,
    addNodeCommands,
    addInvitationCommands,
    addProxyCommands,
    addCobblerCommands,
    addClusterCommands,
    addOperationCommands,
    addTrustCommands,
    addFleetFileCommands,
    addSecretCommands,
    addImageCommands,
    addAccessCommands,
    addLoginCommands,
    addAuditCommand,
    addHealthCommands,
    addSavingsCommand,
    addDoctorCommand,
    addCompletionCommand,
  ])
    add(program);

  return program;
}
