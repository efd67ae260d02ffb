import { sign } from 'node:crypto';
import { copyFile, mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { clusterActivities } from '../../activities/node/clusters';
import { fetchRoleConfiguration } from '../../adapters/gateway/sealed-transfers';
import { sha256OfFile } from '../../adapters/pki/digest';
import { replicaChallenge } from '../../model/clusters/reports';
import { Membership } from '../../node/cluster/membership';
import { peers } from './clusters';
import type { Operator } from './operator';
import { WorkingNode } from './working-node';

const HELD = { clusterId: 'swarm', id: 'a-id', role: 'manager', address: '192.0.2.1' };

/** The one manager of a swarm. Its steps and transfers are the real ones, and only the engine's part is played. */
export class ArchivingNode {
  /** The file that stands for the swarm's state, and how far its log goes. */
  state = { path: '', commit: 1 };
  condition: 'empty' | 'leading' | 'leaderless' = 'empty';
  /** The digest of the last archive that it was restored from. */
  restored: string | undefined;
  /** Sees each request for a part, and may throw as a cut link would. */
  onPart: (method: string, index: number, length: number) => unknown = () => undefined;
  membership: Membership;
  node: WorkingNode;
  private generation = 1;

  async join(operator: Operator) {
    this.node = await WorkingNode.join(operator, 'a');
    this.membership = new Membership(undefined, this.node.volume.directory);
    this.membership.drivers.swarm = this.driver();
    await this.runWith({});
    return this;
  }

  /** Starts again, with these steps in the place of its own. */
  async runWith(steps: object) {
    const gateway = {
      post: (...call) => this.node.gateway.post(...call),
      send: async (path, call) => {
        const index = /\/parts\/(\d+)/.exec(path)?.[1];
        const length = call?.body?.length ?? Number(/length=(\d+)/.exec(path)?.[1]);
        if (index !== undefined) await this.onPart(call.method ?? 'GET', Number(index), length);
        return this.node.gateway.send(path, call);
      },
    };
    Object.defineProperty(gateway, 'route', { get: () => this.node.gateway.route });
    await this.node.switchOff();
    const real = clusterActivities(this.membership, gateway);
    this.node.steps = {
      ...real,
      // A backup is restored at the address where it was taken, and a real one is never on loopback.
      examineMember: async (call) => ({ ...(await real.examineMember(call)), addresses: [HELD.address] }),
      applyRoleConfiguration: async ({ node, nonce }) => {
        const { key } = (await fetchRoleConfiguration(gateway)).controller.root;
        return sign('sha256', Buffer.from(replicaChallenge(node, nonce)), key).toString('base64');
      },
      ...steps,
    };
    await this.node.switchOn();
  }

  private driver() {
    const [peer] = peers({ a: 'leader' });
    const nothing = () => Promise.resolve();
    return {
      observe: () => ({
        held: this.condition === 'empty' ? undefined : HELD,
        consensus: this.condition === 'leading' ? { generation: this.generation, peers: [peer] } : undefined,
      }),
      init: async () => void (this.condition = 'leading'),
      confirm: () => peer,
      archive: async (path) => {
        await mkdir(dirname(path), { recursive: true });
        await copyFile(this.state.path, path);
      },
      progressOf: () => ({ commit: this.state.commit, term: 1, index: this.state.commit }),
      force: async (_id, _arrival, backup) => {
        this.restored = backup && (await sha256OfFile(backup.archive));
        this.condition = 'leading';
      },
      stamp: (generation) => void (this.generation = generation),
      check: nothing,
      rotateTokens: nothing,
    };
  }
}
