import type { Operator } from './operator';

/** Takes a lock that no removal may take away, as if another removal hung while it held it. Returns its release. */
export async function jamLock(operator: Operator, id: string) {
  const options = { taskQueue: 'beachhead', workflowId: id, memo: { holderType: 'removeNode' } };
  await operator.withTemporal((client) => client.workflow.start('lock', options));
  return () => operator.withTemporal((client) => client.workflow.getHandle(id).terminate());
}
