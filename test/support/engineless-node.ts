import { upload } from '../../adapters/gateway/sealed-transfers';
import { BeachheadError } from '../../model/errors';
import { portsOfProxy } from '../../model/proxies/ports';
import type { Operator } from './operator';
import { WorkingNode } from './working-node';

export const imageOf = (role: string) => `registry.example.com/beachhead-${role}@sha256:${'a'.repeat(64)}`;

/** A node with a real worker, whose steps say that they have run containers. The lab's tests have real engines. */
export async function enginelessNode(server: Operator, name: string, invitation?, steps = {}) {
  const host = { busyPort: 0, log: [] as string[] };
  const node: WorkingNode = await WorkingNode.join(server, name, invitation, {
    checkPorts: (deployment) => {
      const busy = portsOfProxy(deployment).find(({ port }) => port === host.busyPort);
      if (busy)
        throw new BeachheadError(
          'PortInUse',
          `Port ${busy.port} on ${name} is in use by a program on the host ("ss -ltunp" names it). Free it, or ${busy.remedy}.`,
        );
    },
    describeHost: () => ({ hostname: name, version: '1', engine: '1', containers: [], images: [] }),
    stageTarball: () => 'gateway',
    unstageTarball: () => 'dropped',
    fetchImage: () => 'present',
    startProxy: () => ({ notes: [], warnings: [], container: 'created' }),
    prefetchImages: () => true,
    replaceWorker: () => void (node.news = { image: imageOf('node') }),
    removeOldImages: () => undefined,
    // A line's place in the log is its second.
    uploadLogs: async ({ slot, after }) => {
      const lines = host.log.slice(after ? Date.parse(after) / 1000 : 0);
      await upload(node.gateway, slot, Buffer.from(lines.map((line) => `${line}\n`).join('')));
      return { next: new Date(host.log.length * 1000).toISOString() };
    },
    ...steps,
  });
  return Object.assign(node, { host });
}
