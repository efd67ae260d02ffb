import { z } from 'zod';
import type { Engine } from '../../../adapters/engine/engine';
import { factsOf } from '../../../adapters/engine/facts';
import { pollFor } from '../../../adapters/system/waiting';
import { hasQuorum } from '../../../model/clusters/quorum';
import type { JoinSettings, Observation, Peer, Progress } from '../../../model/clusters/reports';
import { BeachheadError, hasCode, messageOf } from '../../../model/errors';
import { MAX_MEMBERS } from '../../../model/limits';
import { obstacleToSwarm } from '../../../model/nodes/engines';
import { splitHostPort } from '../../../model/values/addresses';
import { parseJson } from '../../../model/values/parse';
import { SECOND } from '../../../model/values/quantities';
import type { HelperContainers } from '../../containers/helper-containers';
import { accepts, addressToward } from '../../host/addresses';
import { checkId, type ClusterDriver, type MemberRoleChange, type Restore } from '../driver';
import { peerOf, SwarmApi, type EngineInfo, type SwarmNode } from './api';
import { SwarmServices } from './services';
import { optionsForForcing, readArchive, SwarmState, withReaddressed } from './state';

const GENERATION_LABEL = 'io.beachhead.generation';

/** While a leader steps down, calls hang for 20 seconds. */
const ANSWER_WITHIN = 3 * SECOND;
/** After this long Swarm has marked the node as down and replaced its tasks, so waiting longer saves nothing. */
const FOLLOW_WITHIN = 40 * SECOND;

/** A role change needs a new certificate, and a node that has just got one may wait 30 seconds before it asks again. */
const CHANGE_ROLE_WITHIN = 75 * SECOND;

const admission = z.object({ token: z.string(), managers: z.array(z.string()).min(1) });

export class SwarmDriver implements ClusterDriver {
  private readonly api: SwarmApi;
  private readonly services: SwarmServices;
  private last: Observation | undefined;
  private folder: string | undefined;
  private otherManagers: string[] = [];
  private workerServiceChecked = false;

  constructor(
    private readonly engine: Engine,
    private readonly helpers: HelperContainers,
  ) {
    this.api = new SwarmApi(engine);
    this.services = new SwarmServices(engine);
  }

  async observe(): Promise<Observation> {
    const signal = AbortSignal.timeout(ANSWER_WITHIN);
    try {
      const info = await this.api.info(signal);
      return (this.last = await this.observationOf(info));
    } catch (error) {
      if (!signal.aborted || !this.last?.held) throw error;
      return { held: this.last.held, trouble: 'The engine is waiting for a leader.' };
    }
  }

  async repair(found: Observation): Promise<void> {
    if (this.workerServiceChecked || !hasQuorum(found)) return;
    await this.services.migrateWorkerServiceImage();
    this.workerServiceChecked = true;
  }

  async check(): Promise<void> {
    const { Swarm, LiveRestoreEnabled } = await this.api.info();
    const reject = (reason: string): BeachheadError =>
      new BeachheadError('Rejected', `This host cannot be in a swarm: ${reason}`);
    const obstacle = obstacleToSwarm(await factsOf(this.engine));
    if (obstacle !== undefined) throw reject(obstacle);
    if (!Swarm?.LocalNodeState) throw reject('its engine has no swarm mode.');
    if (LiveRestoreEnabled) throw reject('its engine has live-restore on. Turn that off in daemon.json.');
    await this.helpers.run('run a container', ['true']).catch((error: unknown) => {
      throw hasCode(error, 'EngineRefused') ? reject(`it cannot run containers. ${messageOf(error)}`) : error;
    });
  }

  async init({ advertise, drain, addressPools }: JoinSettings): Promise<void> {
    const address = advertise ?? (await addressToward());
    const options = {
      ...optionsFor(address, drain),
      DefaultAddrPool: addressPools,
      SubnetSize: addressPools && 24,
    };
    await this.api.ask('start a swarm', (docker) => docker.swarmInit(options));
  }

  /** Every node joins as a worker and is promoted afterwards, so the manager join token never leaves the managers. */
  async admission(): Promise<Buffer> {
    const [{ JoinTokens }, nodes] = await Promise.all([this.api.swarm(), this.api.nodes()]);
    const managers = nodes.flatMap(({ ManagerStatus: each }) =>
      each?.Reachability === 'reachable' ? [each.Addr] : [],
    );
    return Buffer.from(JSON.stringify({ token: JoinTokens.Worker, managers }));
  }

  async join(given: Buffer, { advertise, drain }: JoinSettings): Promise<void> {
    const { token, managers } = parseJson(admission, String(given), "the manager's admission");
    const address = advertise ?? (await addressToward(splitHostPort(managers[0] ?? '').host));
    await this.api.ask('join the swarm', (docker) =>
      docker.swarmJoin({ ...optionsFor(address, drain), JoinToken: token, RemoteAddrs: managers }),
    );
  }

  async unreachableJoinAddress(): Promise<string | undefined> {
    const managers = this.otherManagers.slice(0, 5);
    const answers = await Promise.all(managers.map((each) => accepts(splitHostPort(each), ANSWER_WITHIN)));
    return answers.includes(true) ? undefined : managers.join(' or ') || undefined;
  }

  async leave(): Promise<void> {
    await this.api.ask('leave the swarm', (docker) => docker.swarmLeave({ force: true }));
    this.last = undefined;
  }

  async confirm(
    { id, role, drain, formerId }: MemberRoleChange,
    signal: AbortSignal,
  ): Promise<Peer | undefined> {
    const node = await this.awaitNode(id, ({ ready }) => ready, signal, FOLLOW_WITHIN);
    if (!node) return undefined;
    const former = formerId === undefined ? undefined : (await this.api.node(formerId))?.Spec;
    await this.api.updateNode(node, {
      Role: role === 'manager' ? 'manager' : 'worker',
      Availability: drain === undefined ? (former ?? node.Spec).Availability : drain ? 'drain' : 'active',
      Labels: { ...former?.Labels, ...node.Spec.Labels },
    });
    const changed = await this.awaitNode(
      id,
      ({ vote }) => (role === 'agent' ? vote === undefined : vote === 'reachable' || vote === 'leader'),
      signal,
    );
    return changed && peerOf(changed);
  }

  /** A manager from before a recovery keeps its role but has no vote. Swarm refuses to demote it, so it is skipped. */
  async removeVoter(id: string, signal: AbortSignal): Promise<void> {
    const node = await this.api.node(id);
    if (!node?.ManagerStatus) return;
    await this.api.updateNode(node, { Role: 'worker' });
    if (!(await this.awaitNode(id, ({ vote }) => vote === undefined, signal)))
      throw new BeachheadError('Unavailable', `The swarm has not yet taken the vote of ${id} away.`);
  }

  async forget(id: string): Promise<void> {
    await this.api.askIfThere(`remove the node ${id}`, (docker) =>
      docker.getNode(id).remove({ force: true }),
    );
  }

  /**
   * Makes an empty write. Raft records an entry's commit on disk only with the next entry, and a restore drops
   * uncommitted entries, so a backup could otherwise lose the latest write.
   */
  flush(): Promise<void> {
    return this.api.updateSwarm('write to the swarm', {}, {});
  }

  async archive(path: string): Promise<void> {
    await (await this.state()).pack(path);
  }

  async progressOf(path: string): Promise<Progress | undefined> {
    return (await readArchive(path)).progress;
  }

  /**
   * With an empty state directory, forcing silently makes a new swarm. So the cluster id is checked before and after.
   */
  async force(clusterId: string, _: JoinSettings, backup?: Restore): Promise<void> {
    const state = await this.state();
    if (backup) {
      const { archive, address } = backup;
      const { identity, progress } = await readArchive(archive);
      checkId('The backup', progress && identity, clusterId);
      if (address === undefined) await state.unpack(archive);
      else await withReaddressed(archive, address, (copy) => state.replaceWith(copy));
    }
    const [identity, started] = await Promise.all([state.identity(), state.addresses()]);
    checkId("This host's state", identity, clusterId);
    const options = optionsForForcing(started, backup?.address);
    await this.api.ask('force a new cluster', (docker) => docker.swarmInit(options));
    checkId('The forced swarm', { clusterId: (await this.api.swarm()).ID }, clusterId);
    if (backup?.address !== undefined) await this.checkListedAt(identity?.id ?? '', backup.address);
  }

  stamp(generation: number): Promise<void> {
    return this.api.updateSwarm('write to the swarm', {}, { [GENERATION_LABEL]: String(generation) });
  }

  rotateTokens(): Promise<void> {
    return this.api.updateSwarm(
      'rotate the join tokens',
      { rotateWorkerToken: true, rotateManagerToken: true },
      {},
    );
  }

  /** The next manager to join would cost the swarm its quorum if this one were listed at another address. */
  private async checkListedAt(id: string, address: string): Promise<void> {
    const node = await this.api.node(id);
    const listed = node && peerOf(node).address;
    if (listed === address) return;
    throw new BeachheadError(
      'Corrupt',
      `The swarm lists this manager at ${listed ?? 'no address'}, and not at ${address}. Give the host its old address, and recover again.`,
    );
  }

  private async observationOf({ Swarm, DockerRootDir }: EngineInfo): Promise<Observation> {
    this.folder = `${DockerRootDir}/swarm`;
    this.otherManagers =
      Swarm?.RemoteManagers?.flatMap(({ NodeID, Addr }) => (NodeID === Swarm.NodeID ? [] : Addr)).sort() ??
      [];
    if (!Swarm?.LocalNodeState || Swarm.LocalNodeState === 'inactive') return {};
    const active = Swarm.LocalNodeState === 'active';
    const known =
      active && this.last?.held?.id === Swarm.NodeID ? this.last.held : await (await this.state()).identity();
    const role = active ? (Swarm.ControlAvailable ? 'manager' : 'agent') : (known?.role ?? 'agent');
    const held = {
      clusterId: known?.clusterId,
      id: known?.id,
      role,
      address: Swarm.NodeAddr || undefined,
    } as const;
    const trouble =
      Swarm.Error.replace(/^rpc error: .*? desc = /, '').slice(0, 1000) ||
      (active ? undefined : `The swarm is ${Swarm.LocalNodeState}.`);
    if (!Swarm.ControlAvailable || Swarm.Error) return { held, trouble };

    const signal = AbortSignal.timeout(ANSWER_WITHIN);
    try {
      const [{ Spec }, nodes] = await Promise.all([this.api.swarm(signal), this.api.nodes(signal)]);
      const generation = Number.parseInt(Spec.Labels?.[GENERATION_LABEL] ?? '') || 1;
      // The report is capped, so voters come first, then ready nodes, and dead nodes are the ones that are dropped.
      const peers = nodes
        .map(peerOf)
        .sort((a, b) => weightOf(b) - weightOf(a) || (a.id < b.id ? -1 : 1))
        .slice(0, 2 * MAX_MEMBERS);
      return {
        held,
        consensus: { generation, peers, locked: Spec.EncryptionConfig?.AutoLockManagers || undefined },
      };
    } catch (error) {
      return { held, trouble: messageOf(error).slice(0, 1000) };
    }
  }

  private async awaitNode(
    id: string,
    wanted: (peer: Peer) => boolean,
    signal: AbortSignal,
    within = CHANGE_ROLE_WITHIN,
  ): Promise<SwarmNode | undefined> {
    const deadline = performance.now() + within;
    const look = async (): Promise<{ node?: SwarmNode } | undefined> => {
      const node = await this.api.node(id);
      if (node && wanted(peerOf(node))) return { node };
      return performance.now() > deadline ? {} : undefined;
    };
    return (await pollFor(look, 200, signal)).node;
  }

  private async state(): Promise<SwarmState> {
    return new SwarmState(this.helpers, (this.folder ??= `${(await this.api.info()).DockerRootDir}/swarm`));
  }
}

function optionsFor(address: string | undefined, drain: boolean | undefined): object {
  return {
    ListenAddr: address?.includes(':') ? '[::]:2377' : '0.0.0.0:2377',
    AdvertiseAddr: address,
    Availability: drain ? 'drain' : undefined,
  };
}

function weightOf({ vote, ready }: Peer): number {
  return vote === undefined ? Number(ready) : 2;
}
