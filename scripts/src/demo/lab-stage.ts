import { describeLab, down, up } from '../lab';
import { Host, hub } from '../lab/host';
import { PARENT_FOLDER } from '../lab/hub';
import type { Stage } from './stage';

/** n1 becomes the node, and n2 and n3 are its clients. */
export async function labStage(): Promise<Stage> {
  const forwards = await up(3).catch(async (error: unknown) => {
    await down();
    throw error;
  });
  const fqdn = 'proxy.n1.lab.test';
  return {
    beachhead: (words) => hub.command(['beachhead', ...words]),
    parentFolder: PARENT_FOLDER,
    fqdn,
    proxyFlags: ['--server', hub.fqdn, '--node', 'n1'],
    site: {
      archives: [],
      proxyUrl: `https://${fqdn}`,
      onHost: (script) => new Host('n1').command(['sh', '-c', script]),
      onClient: (client, script) => new Host(`n${client + 1}`).command(['sh', '-c', script]),
    },
    instructions: describeLab(forwards),
    tearDown: down,
  };
}
