/** Puts on record what runs at a site and the store lacks, as after a restore. Nothing at the site is restarted. */
import { workflowInfo } from '@temporalio/workflow';
import { BeachheadError } from '../model/errors';
import { nodeRequest } from '../model/node';
import { parseInput } from '../model/parse';
import { proxyName } from '../model/proxy';
import type { ProxyView } from '../model/views';
import { withSlot } from './lib/cluster';
import { holding } from './lib/lock';
import { clearFrom } from './lib/revisions';
import { Runbook } from './lib/runbook';
import { asNode } from './lib/site-calls';

export async function adoptNode(input: unknown): Promise<{ name: string; warnings: string[] }> {
  const { name } = parseInput(nodeRequest, input);
  const run = new Runbook(`Adopt ${name}`, { node: name });
  const operation = workflowInfo().workflowId;
  await holding(run, { kind: 'node', name }, 'wait', () =>
    run.onServer("Write the node's record", (server) => server.recordUnknownNode({ name, operation })),
  );
  return { name, warnings: [] };
}

export async function adoptProxy(input: unknown): Promise<ProxyView & { warnings: string[] }> {
  const { fqdn } = parseInput(proxyName, input);
  const run = new Runbook(`Adopt ${fqdn}`, { proxy: fqdn });

  return holding(run, { kind: 'proxy', name: fqdn }, 'wait', () =>
    withSlot(async (slot) => {
      const { node, formerNode } = await run.onServer('Find where it runs', (server) =>
        server.grantCopySlot({ fqdn, slot }),
      );
      run.concerns({ node });
      const uploaded = await run.ifOnline(asNode(node), `Get the copy of its record from ${node}`, (site) =>
        site.uploadRecordCopy({ fqdn, slot }).then(() => true),
      );
      if (!uploaded)
        throw new BeachheadError('Unavailable', `${node} did not answer. Try again when it is online.`);
      const view = await run.onServer("Write the proxy's record", (server) =>
        server.recordCopy({ fqdn, slot, node }),
      );
      return {
        ...view,
        warnings: formerNode === undefined || formerNode === node ? [] : await clearFrom(run, formerNode),
      };
    }),
  );
}
