import type { Command } from 'commander';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { callApi } from '../../client/api';
import type { CredentialsView } from '../../model/clusters/views';
import { formatTime, shellQuote } from '../../model/values/text';
import { clusterPath } from '../cluster-options';
import { print, tell } from '../output';

interface Options {
  output?: string;
  ttl?: string;
  tunnel?: boolean;
}

export function addCredentialsCommand(cluster: Command): void {
  cluster
    .command('credentials <name>')
    .description(
      'write short-lived credentials for the docker CLI or kubectl, and print the settings that use them',
    )
    .option('-o, --output <dir>', 'where to write them (default: ~/.beachhead/clusters/NAME)')
    .option('--ttl <duration>', 'how long they last, up to 7d (default: 8h)')
    .option('--tunnel', 'reach the cluster through the server, by a tunnel that stays open in the background')
    .action(async (name: string, { output, ...terms }: Options) => {
      const issued = await callApi<CredentialsView>('POST', `${clusterPath(name)}/credentials`, terms);
      const { ca, certificate, key, expiresAt, endpoints } = issued;
      const directory = resolve(
        output ?? join(homedir(), '.beachhead', 'clusters', name.trim().toLowerCase()),
      );
      const tunnel =
        issued.tunnel &&
        (await (
          await import('../background-tunnel.js')
        ).startTunnel({ ...issued.tunnel, directory, expiresAt }));
      const kubeconfig =
        tunnel && issued.kubeconfig ? await redirected(issued.kubeconfig, tunnel.address) : issued.kubeconfig;

      const { writeAtomically } = await import('../../adapters/system/files.js');
      const files: Record<string, string> =
        kubeconfig === undefined ? { 'ca.pem': ca, 'cert.pem': certificate, 'key.pem': key } : { kubeconfig };
      for (const [file, text] of Object.entries(files)) await writeAtomically(join(directory, file), text);

      const engine = tunnel ? `tcp://${tunnel.address}` : (endpoints[0]?.url ?? '');
      const environment: Record<string, string> =
        kubeconfig === undefined
          ? { DOCKER_HOST: engine, DOCKER_TLS_VERIFY: '1', DOCKER_CERT_PATH: directory }
          : { KUBECONFIG: join(directory, 'kubeconfig') };
      const places = tunnel
        ? [`Until then ${tunnel.address} leads to a manager. "kill ${tunnel.pid}" ends that sooner.`]
        : endpoints.map(({ node, url }) => `${node} is at ${url}`);
      tell([`Good until ${formatTime(expiresAt)}.`, ...places].join('\n'));
      print({ directory, expiresAt, endpoints, environment, tunnel }, () =>
        Object.entries(environment)
          .map(([variable, value]) => `export ${variable}=${shellQuote(value)}`)
          .join('\n'),
      );
    });
}

/** kubeadm puts no loopback address in the API server's certificate, and always puts "kubernetes" there. */
async function redirected(kubeconfig: string, address: string): Promise<string> {
  const file = (await import('yaml')).parseDocument(kubeconfig, { version: '1.1' });
  file.setIn(['clusters', 0, 'cluster', 'server'], `https://${address}`);
  file.setIn(['clusters', 0, 'cluster', 'tls-server-name'], 'kubernetes');
  return String(file);
}
