import { Mutex } from 'async-mutex';
import { hasCode, messageOf } from '../../model/errors';
import { awaitingApproval } from '../../model/nodes/approval';
import type { AskingHost } from '../../model/nodes/invitations';
import { checkAskingHost } from '../../services/nodes/invited-hosts';
import type { Services } from '../../services/services';

/** Answers hosts that come with an invitation. One that is only waiting costs a few reads, and no write or workflow. */
export class InvitedHosts {
  /** A crowd queues here. At the workflow's lock, each release would wake all of it. */
  private readonly recording = new Mutex();

  constructor(private readonly services: Pick<Services, 'fleet' | 'operations' | 'log'>) {}

  /** Gives the incarnation of a host that has been approved, and otherwise throws what the host is to be told. */
  async incarnationFor(host: AskingHost): Promise<string> {
    const { log } = this.services;
    const approved = await this.approvedAs(host);
    if (approved !== undefined) return approved;
    try {
      await this.record(host);
    } catch (error) {
      if (!hasCode(error, 'SecretInvalid', 'SecretUsed')) throw error;
      // The approval may have come between the two reads, and the name is then taken by this very host.
      const meanwhile = await this.approvedAs(host);
      if (meanwhile !== undefined) return meanwhile;
      // Nobody reads the console of a host that cloud-init has set up.
      log.warn(`Turned away ${host.name} at ${host.address}. ${messageOf(error)}`);
      throw error;
    }
    throw awaitingApproval(host.name, host.keyDigest);
  }

  private async approvedAs({ name, keyDigest }: AskingHost): Promise<string | undefined> {
    const identity = (await this.services.fleet.nodes.getIfSound(name))?.identity;
    return identity?.keyDigest === keyDigest ? identity.incarnation : undefined;
  }

  private async record(host: AskingHost): Promise<void> {
    const { fleet, operations } = this.services;
    const isRecorded = async (): Promise<boolean> => (await checkAskingHost(fleet, host)) === 'recorded';
    if (await isRecorded()) return;
    await this.recording.runExclusive(async () => {
      if (!(await isRecorded())) await operations.run('askToJoin', host);
    });
  }
}
