import { cancellationSignal } from '@temporalio/activity';
import { Cobbler } from '../../adapters/uyuni/cobbler';
import type { CobblerServer, Publication, TreeSummary } from '../../model/boot/sync';
import type { Skipped } from '../../model/fleet/damage';
import type { Fqdn } from '../../model/values/names';
import { tftpProxies } from '../../services/proxies/selection';
import type { Services } from '../../services/services';

export const bootFileActivities = ({ fleet }: Services) =>
  ({
    listTftpProxies({ fqdns }: { fqdns?: Fqdn[] }): Promise<(Fqdn | Skipped)[]> {
      return tftpProxies(fleet, fqdns);
    },

    async startCobblerSync(server: CobblerServer): Promise<string> {
      const password = await fleet.secrets.reveal('passwordSecret', server.passwordSecret);
      return new Cobbler(server).startSync(password, cancellationSignal());
    },

    followCobblerTask({ task, ...server }: CobblerServer & { task: string }): Promise<void> {
      return new Cobbler(server).follow(task, cancellationSignal());
    },

    /** Without `snapshot`, the newest snapshot is kept, and only its server names may change. */
    async publishBootTree({
      operation,
      ...input
    }: Omit<Publication, 'snapshot'> & { snapshot?: string; operation: string }): Promise<TreeSummary> {
      const kept = input.snapshot === undefined ? await fleet.bootTrees.requireNewest() : undefined;
      // Keep its upload time too, or it would look newer than an upload that is waiting for the lock.
      const publication = {
        snapshot: '',
        ...input,
        ...(kept && { snapshot: kept.snapshot, at: Date.parse(kept.at) }),
      };
      const { snapshot, files, bytes } = await fleet.bootTrees.publish(publication, operation);
      return { snapshot, files, bytes };
    },

    collectBootBlobs(): Promise<number> {
      return fleet.bootTrees.collect(Date.now());
    },
  }) as const;
