import type Docker from 'dockerode';
import { isDeepStrictEqual, promisify } from 'node:util';
import type { Engine, Labels } from '../../../adapters/engine/engine';
import type { Peer } from '../../../model/clusters/reports';
import { BeachheadError, hasCode, messageOf } from '../../../model/errors';
import { splitHostPort } from '../../../model/values/addresses';

/** Swarm's calls, with the parts of their answers that we read. dockerode leaves them untyped. */

export interface EngineInfo {
  DockerRootDir: string;
  LiveRestoreEnabled?: boolean;
  Swarm?: {
    NodeID: string;
    NodeAddr: string;
    LocalNodeState: string;
    ControlAvailable: boolean;
    Error: string;
    RemoteManagers?: { NodeID: string; Addr: string }[] | null;
  };
}

export interface Swarm {
  ID: string;
  Version: { Index: number };
  Spec: { Labels?: Labels; EncryptionConfig?: { AutoLockManagers?: boolean } };
  JoinTokens: { Worker: string };
}

export interface SwarmNode {
  ID: string;
  Version: { Index: number };
  Spec: { Role: 'manager' | 'worker'; Availability: string; Labels?: Labels };
  Description?: { Hostname?: string };
  Status: { State?: string; Addr?: string };
  ManagerStatus?: { Leader?: boolean; Reachability?: string; Addr: string };
}

/**
 * Errors from an election, a node that is starting, or a concurrent update. All have the status 500, so only their text
 * tells them from permanent failures.
 */
const TRANSIENT =
  /leader|deadline|out of sequence|unavailable|timeout|canceled|connection|transport|not a swarm manager|raft/i;

export class SwarmApi {
  constructor(private readonly engine: Engine) {}

  info(abortSignal?: AbortSignal): Promise<EngineInfo> {
    return this.get('describe itself', '/info', abortSignal);
  }

  swarm(abortSignal?: AbortSignal): Promise<Swarm> {
    return this.get('describe the swarm', '/swarm', abortSignal);
  }

  nodes(abortSignal?: AbortSignal): Promise<SwarmNode[]> {
    return this.get("list the swarm's nodes", '/nodes', abortSignal);
  }

  async node(id: string): Promise<SwarmNode | undefined> {
    return (await this.nodes()).find(({ ID }) => ID === id);
  }

  async updateNode({ ID, Version, Spec }: SwarmNode, changes: Partial<SwarmNode['Spec']>): Promise<void> {
    const changed = { ...Spec, ...changes };
    if (isDeepStrictEqual(changed, Spec)) return;
    await this.ask(`change the node ${ID}`, (docker) =>
      docker.getNode(ID).update({ _query: { version: Version.Index }, _body: changed }),
    );
  }

  async updateSwarm(action: string, query: object, labels: Labels): Promise<void> {
    const { Version, Spec } = await this.swarm();
    const _body = { ...Spec, Labels: { ...Spec.Labels, ...labels } };
    await this.ask(action, (docker) =>
      docker.swarmUpdate({ _query: { version: Version.Index, ...query }, _body }),
    );
  }

  ask<Value>(action: string, request: (docker: Docker) => Promise<Value>): Promise<Value> {
    return this.engine.ask(action, request).catch(retryIfTransient);
  }

  askIfThere<Value>(action: string, request: (docker: Docker) => Promise<Value>): Promise<Value | undefined> {
    return this.engine.askIfThere(action, request).catch(retryIfTransient);
  }

  /** Few of dockerode's own calls take a signal. */
  private get<Value>(action: string, path: string, abortSignal: AbortSignal | undefined): Promise<Value> {
    return this.ask(
      action,
      ({ modem }) =>
        promisify(modem.dial.bind(modem))({
          path,
          method: 'GET',
          abortSignal,
          statusCodes: { 200: true },
        }) as Promise<Value>,
    );
  }
}

export function peerOf({ ID, Spec, Description, Status, ManagerStatus }: SwarmNode): Peer {
  const vote =
    ManagerStatus &&
    (ManagerStatus.Leader
      ? 'leader'
      : ManagerStatus.Reachability === 'reachable'
        ? 'reachable'
        : 'unreachable');
  return {
    id: ID,
    hostname: (Description?.Hostname ?? '').slice(0, 255),
    address: ManagerStatus ? splitHostPort(ManagerStatus.Addr).host : (Status.Addr ?? ''),
    role: Spec.Role === 'manager' ? 'manager' : 'agent',
    vote,
    ready: Status.State === 'ready',
    drained: Spec.Availability !== 'active',
  };
}

function retryIfTransient(error: unknown): never {
  throw hasCode(error, 'EngineRefused') && TRANSIENT.test(messageOf(error))
    ? new BeachheadError('Unavailable', messageOf(error))
    : error;
}
