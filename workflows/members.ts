import { adviceOnSize, checkRoleChange } from '../model/cluster/entry';
import { memberOf } from '../model/cluster/record';
import { memberChange, memberRemoval, memberRequest } from '../model/cluster/requests';
import type { MemberResult } from '../model/cluster/views';
import { parseInput } from '../model/parse';
import { Cluster } from './lib/cluster';
import { leave } from './lib/leaving';
import { Runbook } from './lib/runbook';
import { enrol, settle } from './lib/settling';

/** Puts a node that has joined the fleet in a cluster, or changes its role or its settings there. */
export async function setMember(input: unknown): Promise<MemberResult> {
  const { name, node, ...settings } = parseInput(memberChange, input);
  const run = new Runbook(`Set ${node} in ${name}`, { node });
  await run.onServer(`Read the record of ${node}`, (server) => server.requireNode({ name: node }));

  await Cluster.holding(run, name, 'wait', async (cluster) => {
    const before = memberOf(cluster.record, node);
    if (before?.id !== undefined && settings.role !== undefined && settings.role !== before.role)
      checkRoleChange(cluster.record, before, await cluster.observe(node));
    await enrol(cluster, node, settings);
  });
  await settle(run, name, node);

  const { record } = await Cluster.read(run, name);
  return { name, node, role: memberOf(record, node)?.role, warnings: adviceOnSize(record) };
}

export async function removeMember(input: unknown): Promise<MemberResult> {
  const { name, node, destroyed } = parseInput(memberRemoval, input);
  const run = new Runbook(`Take ${node} out of ${name}`, { node });
  return { name, node, warnings: await leave(run, name, node, { destroyed }) };
}

/** A check-in starts this for a node that has something to catch up on, such as a lost manager that is back. */
export async function settleMember(input: unknown): Promise<MemberResult> {
  const { name, node } = parseInput(memberRequest, input);
  await settle(new Runbook(`Bring ${node} up to date in ${name}`, { node }), name, node);
  return { name, node, warnings: [] };
}
