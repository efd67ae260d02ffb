/** Brings the two ends of a tunnel together, on whichever servers they arrive. */
import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import type { Fleet } from '../../../adapters/store/fleet';
import type { Log } from '../../../adapters/system/log';
import { splice } from '../../../adapters/system/sockets';
import { firstOf, pause } from '../../../adapters/system/waiting';
import type { Identity } from '../../../model/certificates/identity';
import { BeachheadError, messageOf } from '../../../model/errors';
import {
  errorOfFailure,
  serverOfTunnel,
  TUNNEL_OPENS_WITHIN,
  type TunnelFailure,
} from '../../../model/nodes/tunnels';
import { ORDERS } from '../../../model/sites/standby';
import { idOf } from '../../../model/values/names';
import { formatDuration, MINUTE, SECOND } from '../../../model/values/quantities';
import { Peers } from '../../sites/peers';
import type { Presence } from '../../sites/presence';
import { obstacleTo, recentObstacles, type Use } from './permission';

export const PEER_TUNNELS_PATH = '/v1/peers/tunnels';

/** An order may go into a standby connection that has just died. */
const ORDER_AGAIN_AFTER = 2 * SECOND;
/** A server that cannot read the store cannot see a revocation. */
const UNCHECKED_FOR_AT_MOST = MINUTE;
const HALF_CLOSED_FOR_AT_MOST = 10 * MINUTE;

export interface TunnelOrder {
  id: string;
  node: string;
  target: string;
}

/** A node's call for a tunnel, with the name and incarnation from its certificate. */
export interface Arrival extends Omit<Identity, 'kind'> {
  id: string;
  failure?: TunnelFailure;
}

/** Answers a request with 101, and gives its connection. */
type Accept = () => Promise<Socket>;
type NodeEnd = Arrival & { wire: Socket };

export class Tunnels {
  readonly peers: Peers;
  private readonly awaited = new Map<string, { node: string; arrive: (end: NodeEnd) => void }>();
  private readonly wires = new Set<Socket>();
  private readonly closing = new AbortController();
  private readonly recentObstacleTo;

  constructor(
    private readonly fleet: Fleet,
    private readonly presence: Presence,
    private readonly log: Log,
  ) {
    // Each open tunnel listens to it.
    setMaxListeners(0, this.closing.signal);
    this.peers = new Peers(fleet);
    this.recentObstacleTo = recentObstacles(fleet);
  }

  /** Accepts the operator's connection only once the node has reached the target, so that a failure has a message. */
  async open(use: Use, target: string, accept: Accept): Promise<void> {
    await this.fleet.hold.refuse();
    const obstacle = await obstacleTo(this.fleet, use);
    if (obstacle) throw obstacle;

    const { node } = use;
    const id = `${this.presence.id}-${randomBytes(16).toString('hex')}`;
    const { wire, failure, incarnation } = await firstOf(this.closing.signal, [
      () => new Promise<NodeEnd>((arrive) => this.awaited.set(id, { node, arrive })),
      (arrived) => this.keepOrdering({ id, node, target }, arrived),
    ]).finally(() => this.awaited.delete(id));
    try {
      if (failure) throw errorOfFailure(failure, node, target);
      this.join(wire, await accept());
    } catch (error) {
      wire.destroy();
      throw error;
    }
    void this.cutWhenAccessEnds(wire, use, { kind: 'node', name: node, incarnation });
  }

  /** Returns whether the node's standby connection is on this server. */
  order({ id, node, target }: TunnelOrder): boolean {
    return this.presence.standby.tell(idOf({ kind: 'node', name: node }), `${ORDERS.tunnel} ${id} ${target}`);
  }

  /** Takes a node's end, and passes it on if another server has the operator's. */
  async takeFromNode(arrival: Arrival, accept: Accept): Promise<void> {
    const { id, name, incarnation, failure } = arrival;
    const peer = this.presence.peerAddresses().get(serverOfTunnel(id));
    if (!peer) return this.take(arrival, accept);
    const query = new URLSearchParams({ name, incarnation, ...(failure && { failure }) });
    const onward = await this.peers.dial(peer, `${PEER_TUNNELS_PATH}/${id}?${query.toString()}`);
    this.join(await accept(), onward);
  }

  async take(arrival: Arrival, accept: Accept): Promise<void> {
    const { id, name } = arrival;
    const waiting = this.awaited.get(id);
    if (waiting?.node !== name)
      throw new BeachheadError('NotFound', `No such tunnel is waiting for ${name}.`);
    const wire = await accept();
    if (this.awaited.delete(id)) waiting.arrive({ ...arrival, wire });
    else wire.destroy();
  }

  /** An HTTP server does not close upgraded connections, and would wait for them for ever. */
  close(): Promise<void> {
    this.closing.abort();
    for (const wire of this.wires) wire.destroy();
    return Promise.resolve();
  }

  private async keepOrdering(order: TunnelOrder, arrived: AbortSignal): Promise<never> {
    const troubles = new Set<string>();
    for (let waited = 0; waited < TUNNEL_OPENS_WITHIN && !arrived.aborted; waited += ORDER_AGAIN_AFTER) {
      if (!this.order(order) || waited > 0)
        for (const peer of this.presence.peerAddresses().values())
          this.peers
            .post(peer, PEER_TUNNELS_PATH, order)
            .catch((error: unknown) => troubles.add(messageOf(error)));
      await pause(ORDER_AGAIN_AFTER, arrived);
    }
    if (arrived.aborted) throw new BeachheadError('Unavailable', 'The server is stopping. Try again.');
    const advice =
      this.presence.peerAddresses().size > 0
        ? `See "beachhead node status ${order.node}", and the logs of the other servers.`
        : `See "beachhead node status ${order.node}".`;
    throw new BeachheadError(
      'Unavailable',
      [
        `${order.node} did not answer within ${formatDuration(TUNNEL_OPENS_WITHIN)}.`,
        ...troubles,
        advice,
      ].join(' '),
    );
  }

  private join(one: Socket, other: Socket): void {
    splice(one, other);
    for (const [wire, far] of [
      [one, other],
      [other, one],
    ] as const) {
      if (wire.destroyed || this.closing.signal.aborted) far.destroy();
      else this.wires.add(wire.once('close', () => this.wires.delete(wire)));
      // Otherwise a node that never closes its end would keep both connections open.
      wire.once('end', () => far.setTimeout(HALF_CLOSED_FOR_AT_MOST, () => far.destroy()));
    }
  }

  private async cutWhenAccessEnds(wire: Socket, use: Use, host: Identity): Promise<void> {
    for (let checkedAt = performance.now(); !wire.destroyed;) {
      await pause(SECOND, this.closing.signal);
      if (this.closing.signal.aborted) wire.destroy();
      try {
        // The name may already belong to another host, whose access says nothing of this one.
        if ((await this.recentObstacleTo(use)) || (await this.fleet.revocations.has(host))) wire.destroy();
        checkedAt = performance.now();
      } catch (error) {
        if (performance.now() - checkedAt < UNCHECKED_FOR_AT_MOST) continue;
        this.log.warn(`Cut a tunnel to ${use.node}, since its access cannot be checked: ${messageOf(error)}`);
        wire.destroy();
      }
    }
  }
}
