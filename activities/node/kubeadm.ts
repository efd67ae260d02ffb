import type { KubeadmDocument } from '../../model/clusters/kubeadm-file';
import type { Order } from '../../model/clusters/reports';
import type { Membership } from '../../node/cluster/membership';

interface Upgrade {
  order: Order;
  version: string;
  install?: string;
}

/** The steps that only a kubeadm cluster has. */
export const kubeadmActivities = (membership: Membership) => {
  const { upkeep, state } = membership.drivers.kubeadm;

  return {
    /** Gives the version of kubeadm that the host has afterwards. */
    provideKubeadm({ order, version, install }: Upgrade): Promise<string | undefined> {
      return membership.obey(order, () => upkeep.provide('kubeadm', version, install));
    },

    /** Gives the version of the kubelet that the host runs afterwards. */
    upgradeMember({
      order,
      version,
      install,
      documents,
      first,
    }: Upgrade & { documents: KubeadmDocument[]; first: boolean }): Promise<string | undefined> {
      return membership.obey(order, async () => {
        await upkeep.upgrade(documents, version, first);
        const kubelet = await upkeep.provide('kubelet', version, install);
        await upkeep.restartKubelet();
        return kubelet;
      });
    },

    /** Tries the restore that a recovery will need, and stops nothing. Says which tool did it. */
    checkRestore({
      order,
      clusterId,
      documents,
    }: {
      order: Order;
      clusterId: string;
      documents: KubeadmDocument[];
    }): Promise<string> {
      return membership.obey(order, () => state.checkRestore(clusterId, documents));
    },

    renewControlPlane({ order }: { order: Order }): Promise<void> {
      return membership.obey(order, () => upkeep.renewCertificates());
    },
  } as const;
};
