import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { BeachheadError, hasCode, isOutageOf, messageOf } from '../../model/errors';
import {
  candidatesOf,
  chooseUplink,
  problemsIn,
  wantedUplink,
  type Candidate,
  type Proof,
  type UplinkReport,
  type UplinkState,
} from '../../model/sites/uplinks';
import { routineDelay } from '../../model/sites/standby';
import { splitPassword } from '../../model/values/addresses';
import { MINUTE, SECOND } from '../../model/values/quantities';
import type { Log } from '../system/log';
import { withGateway, type GatewayClient } from './client';

const FIRST_RETRY = 30 * SECOND;
const LONGEST_RETRY = 15 * MINUTE;

/** Keeps a site's gateway client on the best uplink that answers, and tells the server which that is. */
export class Uplink {
  /** What the last review started from. A change of either makes the next one due. */
  private reviewed: { digest: string | undefined; address: string } | undefined;
  private dueAt = 0;
  private failures = 0;
  private problems: string[] = [];

  constructor(
    private readonly gateway: GatewayClient,
    private state: UplinkState,
    private readonly save: (state: UplinkState) => Promise<void>,
    private readonly log: Log,
  ) {}

  /** Makes a call. If the gateway is out of reach, it looks for another uplink, and calls again by that. */
  async withFailover<Value>(call: () => Promise<Value>, signal: AbortSignal): Promise<Value> {
    try {
      return await call();
    } catch (error) {
      if (!isOutageOf('gateway', error)) throw error;
      const chosen = await this.choose(this.state, signal);
      if (!chosen) throw error;
      // A full disk must not keep a site offline. The review saves it again.
      await this.save(chosen.state).catch(() => undefined);
      this.adopt(chosen.state);
      this.dueAt = 0;
      return call();
    }
  }

  /** If that is due, proves the uplink that the server wants, moves to it, and reports the outcome. */
  async review(signal: AbortSignal): Promise<void> {
    const { gateway } = this;
    const { uplinkDigest: digest, address } = gateway;
    const unchanged = isDeepStrictEqual(this.reviewed, { digest, address });
    if (digest === undefined || (unchanged && performance.now() < this.dueAt)) return;
    if (digest !== this.reviewed?.digest) this.failures = 0;

    const problems = await this.followServer(signal).then(problemsIn, (error: unknown) => {
      // An outage is logged by the check-in that meets it.
      if (!signal.aborted && !hasCode(error, 'Unavailable'))
        this.log.warn(`Cannot update the gateway's addresses: ${messageOf(error)}`);
      return undefined;
    });
    for (const problem of problems ?? []) if (!this.problems.includes(problem)) this.log.warn(problem);
    this.problems = problems ?? this.problems;

    this.failures = problems?.length === 0 ? 0 : this.failures + 1;
    const retry = Math.min(2 ** (this.failures - 1) * FIRST_RETRY, LONGEST_RETRY);
    // An address that was proved may stop working, and a restored server may have lost the report.
    this.dueAt = performance.now() + (this.failures === 0 ? routineDelay(Math.random()) : retry);
    this.reviewed = { digest, address: gateway.address };
  }

  private async followServer(signal: AbortSignal): Promise<UplinkReport> {
    const { gateway } = this;
    const wanted = await gateway.post('/v1/uplink', {}, wantedUplink, signal);
    const chosen = await this.choose({ ...this.state, wanted }, signal);
    if (!chosen) throw new BeachheadError('Unavailable', 'The gateway takes no new connection.');
    // Save first: once the server has the report, an operator may drop the old address.
    await this.save(chosen.state);
    this.adopt(chosen.state);
    await gateway.post('/v1/uplink/report', chosen.report, z.unknown(), signal);
    return chosen.report;
  }

  private async choose(state: UplinkState, signal: AbortSignal): Promise<ReturnType<typeof chooseUplink>> {
    // The client's order, since it may have failed over to another server by itself.
    const present = {
      ...state,
      gateways: [...this.gateway.addresses],
      httpProxy: this.gateway.route.httpProxy,
    };
    const candidates = candidatesOf(present);
    const proveAll = (some: Candidate[]): Promise<Proof[]> =>
      Promise.all(some.map((each) => this.prove(each, signal)));
    // Fallbacks are dialled only if they are needed, and all at once, since each dead one takes a timeout.
    const best = await proveAll(candidates.slice(0, 1));
    return (
      chooseUplink(present, best) ??
      chooseUplink(present, [...best, ...(await proveAll(candidates.slice(1)))])
    );
  }

  /** TLS shows that this fleet's server answers, and the ping that the port is its gateway and not its API. */
  private async prove({ httpProxy, addresses }: Candidate, signal: AbortSignal): Promise<Proof> {
    const route = { ...this.gateway.route, httpProxy: httpProxy ?? undefined };
    const outcomes = await Promise.all(
      addresses.map((address) =>
        withGateway([address], route, (trial) => trial.post('/v1/ping', {}, z.unknown(), signal)).then(
          () => [],
          (error: unknown) => [{ address, problem: describeFailure(address, route.httpProxy, error) }],
        ),
      ),
    );
    signal.throwIfAborted();
    const failed = outcomes.flat();
    const answered = addresses.filter((address) => !failed.some((each) => each.address === address));
    return { httpProxy, addresses: answered, failed };
  }

  private adopt(state: UplinkState): void {
    const { gateway } = this;
    const before = describeUplink(gateway);
    gateway.addresses = [...state.gateways];
    if (state.httpProxy !== gateway.route.httpProxy)
      gateway.reroute({ ...gateway.route, httpProxy: state.httpProxy });
    if (describeUplink(gateway) !== before)
      this.log.info(`Moved from ${before} to ${describeUplink(gateway)}`);
    this.state = state;
  }
}

function describeFailure(address: string, httpProxy: string | undefined, error: unknown): string {
  const failure = isOutageOf('gateway', error)
    ? messageOf(error)
    : `${address} does not answer as a gateway: ${messageOf(error)}`;
  return httpProxy === undefined ? failure : `Through ${splitPassword(httpProxy).address}: ${failure}`;
}

export function describeUplink({ address, route: { httpProxy } }: GatewayClient): string {
  return httpProxy === undefined ? address : `${address} (by ${splitPassword(httpProxy).address})`;
}
