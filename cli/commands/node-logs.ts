import type { Command } from 'commander';
import { callApi, segment } from '../../client/api';
import { print } from '../output';

export function addNodeLogs(node: Command): void {
  node
    .command('logs <name>')
    .description("print the log of a node's worker")
    .option('--proxy <fqdn>', "print this proxy's log instead")
    .option('--tail <lines>', 'how many lines (default: 200)')
    .action(async (name: string, options: Record<string, string>) => {
      const path = `/nodes/${segment('name', name)}/logs?${new URLSearchParams(options).toString()}`;
      print(await callApi<{ log: string }>('GET', path), ({ log }) => log.trimEnd());
    });
}
