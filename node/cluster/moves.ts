import type { Move } from '../../model/clusters/reports';
import { ipAddress } from '../../model/values/addresses';
import { SECOND } from '../../model/values/quantities';
import { addressToward, hasAddress } from '../host/addresses';
import type { ClusterDriver } from './driver';
import type { MemberStateFile } from './membership-file';

const LASTING_AFTER = 15 * SECOND;

/** Notices that the host no longer has the address by which its cluster knows it. */
export class MoveDetector {
  private seen: { to: string | undefined; since: number } | undefined;

  constructor(private readonly memberState: MemberStateFile) {}

  async look(advertised: string | undefined, driver: ClusterDriver): Promise<Move | undefined> {
    const from = ipAddress.safeParse(advertised).data;
    if (from === undefined || !(await this.hasLost(from))) {
      this.seen = undefined;
      return undefined;
    }
    const to = ipAddress.safeParse(await addressToward(from)).data;
    if (!this.seen || this.seen.to !== to) this.seen = { to, since: performance.now() };
    const lasting = performance.now() - this.seen.since >= LASTING_AFTER;
    return { from, to, lasting, unreachable: await driver.unreachableJoinAddress(from) };
  }

  /** A node behind NAT advertises an address that it never has, so only one that was seen here can be lost. */
  private async hasLost(address: string): Promise<boolean> {
    const isHere = await hasAddress(address);
    if (isHere) await this.memberState.change({ ownAddress: address });
    return !isHere && (await this.memberState.read())?.ownAddress === address;
  }
}
