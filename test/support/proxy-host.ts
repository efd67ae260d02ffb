import { upload } from '../../adapters/gateway/sealed-transfers';
import { CheckIn } from '../../node/status/check-in';
import type { Operator } from './operator';
import { PROXY_STEPS, WorkingNode } from './working-node';

export const PROXY_SETTINGS = {
  parent: { server: 'up.example.com' },
  images: { proxy: `registry.test/proxy@sha256:${'0'.repeat(64)}` },
};

/** A working node that takes proxies, and hands back the copies of their records. */
export async function proxyHost(operator: Operator, name: string, ...flags: string[]) {
  const node = await WorkingNode.join(operator, name, await operator.invite(name, ...flags), {
    ...PROXY_STEPS,
    uploadRecordCopy: async ({ fqdn, slot }) => {
      const { gateway, volume } = node;
      await upload(gateway, slot, Buffer.from(await new CheckIn(gateway, volume.directory).copyOf(fqdn)));
    },
  });
  return node;
}
