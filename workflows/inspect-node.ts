/** Questions to a node. They change nothing, so they take no lock and do not wait for an offline node. */
import { uuid4 } from '@temporalio/workflow';
import { BeachheadError } from '../model/errors';
import { logsRequest, nodeRequest } from '../model/node';
import { parseInput } from '../model/parse';
import { hostReport, type HostReport } from '../model/site';
import { Runbook } from './lib/runbook';
import { asNode, checked } from './lib/site-calls';

export async function inspectNode(input: unknown): Promise<HostReport | undefined> {
  const { name } = parseInput(nodeRequest, input);
  const run = new Runbook(`Inspect ${name}`, { node: name });
  return run.ifOnline(asNode(name), 'Describe the host', (site) => checked(hostReport, site.describeHost()));
}

/** Logs are too large and too private for a history, so the result is only the slot that holds them. */
export async function collectLogs(input: unknown): Promise<{ slot: string }> {
  const { name, proxy, tail } = parseInput(logsRequest, input);
  const run = new Runbook(`Collect logs from ${name}`, { node: name, proxy });
  const slot = uuid4();
  await run.onServer('Grant an upload', (server) => server.grantLogSlot({ name, slot }));
  const uploaded = await run.ifOnline(asNode(name), 'Upload the log', async (site) => {
    await site.uploadLogs({ slot, proxy, tail });
    return { slot };
  });
  if (uploaded) return uploaded;
  throw new BeachheadError(
    'Unavailable',
    `${name} did not answer. Its logs can be read only while it is online.`,
  );
}
