import { upload } from '../../adapters/gateway/sealed-transfers';
import { CheckIn } from '../../node/status/check-in';
import type { Operator } from './operator';
import { WorkingNode } from './working-node';

/** A working node whose engine is a list. It checks in with a worker's own code, and removes what it is told to. */
export class ProxyHost {
  static readonly SETTINGS = {
    parent: { server: 'up.example.com' },
    images: { proxy: `registry.test/proxy@sha256:${'0'.repeat(64)}` },
  };

  /** The incarnation of each proxy, by FQDN. */
  readonly running = new Map<string, string>();
  node: WorkingNode;

  static async join(operator: Operator, name: string, ...flags: string[]) {
    const host = new ProxyHost();
    host.node = await WorkingNode.join(operator, name, await operator.invite(name, ...flags), {
      checkPorts: () => undefined,
      stageTarball: () => 'gateway',
      unstageTarball: () => undefined,
      fetchImage: () => undefined,
      startProxy: async ({ fqdn, incarnation }) => {
        host.running.set(fqdn, incarnation);
        await host.checkIn();
        return [];
      },
      clearLeftovers: () => host.checkIn(),
      uploadRecordCopy: async ({ fqdn, slot }) => {
        const { gateway, volume } = host.node;
        await upload(gateway, slot, Buffer.from(await new CheckIn(gateway, volume.directory).copyOf(fqdn)));
      },
    });
    return host;
  }

  /** It need not be switched on. Returns the proxies that it removed. */
  async checkIn() {
    // A join runs steps before `node` is set.
    if (!this.node) return [];
    const proxies = [...this.running].map(([fqdn, incarnation]) => ({ fqdn, incarnations: [incarnation] }));
    this.node.news = { proxies };
    const withdrawn = await this.node.checkIn();
    for (const fqdn of withdrawn) this.running.delete(fqdn);
    this.node.news = { proxies: proxies.filter(({ fqdn }) => this.running.has(fqdn)) };
    return withdrawn;
  }
}
