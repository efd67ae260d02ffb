import type { KubeadmDocument } from '../../model/clusters/kubeadm-file';
import type { FencingToken } from '../../model/clusters/reports';
import type { Membership } from '../../node/cluster/membership';

interface Upgrade {
  order: FencingToken;
  version: string;
  install?: string;
}

/** The steps that only a kubeadm cluster has. */
export const kubeadmActivities = (membership: Membership) => {
  const { maintenance, state } = membership.drivers.kubeadm;

  return {
    /** Gives the version of kubeadm that the host has afterwards. */
    provideKubeadm({ order, version, install }: Upgrade): Promise<string | undefined> {
      return membership.fenced(order, () => maintenance.installProgram('kubeadm', version, install));
    },

    /** Gives the version of the kubelet that the host runs afterwards. */
    upgradeMember({
      order,
      version,
      install,
      documents,
      first,
    }: Upgrade & { documents: KubeadmDocument[]; first: boolean }): Promise<string | undefined> {
      return membership.fenced(order, async () => {
        await maintenance.upgrade(documents, version, first);
        const kubelet = await maintenance.installProgram('kubelet', version, install);
        await maintenance.restartKubelet();
        return kubelet;
      });
    },

    /**
     * Tests the restore that a recovery will need, without stopping anything. Returns the name of the tool that it
     * used.
     */
    checkRestore({
      order,
      clusterId,
      documents,
    }: {
      order: FencingToken;
      clusterId: string;
      documents: KubeadmDocument[];
    }): Promise<string> {
      return membership.fenced(order, () => state.checkRestore(clusterId, documents));
    },

    renewControlPlane({ order }: { order: FencingToken }): Promise<void> {
      return membership.fenced(order, () => maintenance.renewCertificates());
    },
  } as const;
};
