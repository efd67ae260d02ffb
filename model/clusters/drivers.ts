import { z } from 'zod';

export const driverName = z.enum(['swarm', 'kubeadm'], 'must be swarm or kubeadm');
export type DriverName = z.output<typeof driverName>;

/** What the shared decisions and workflows must know of a driver. The rest is behind `ClusterDriver`, on the node. */
interface Traits {
  /** If not, a node changes its role by leaving and joining again. */
  changesRoleInPlace: boolean;
  /** A node's id is its name, and stays the same when it joins again. */
  namesAreIds: boolean;
  /** The cluster's root CA is the driver's own CA. It is needed to start the cluster, and cannot be replaced. */
  rootIsItsCa: boolean;
  /** A manager can start a worker on a host that was joined by hand. */
  enrolsUnmanagedNodes: boolean;
  /** A manager's address is part of its state, and has to be rewritten when that is restored at another. */
  stateHoldsAddress: boolean;
}

export const DRIVERS: Record<DriverName, Traits> = {
  swarm: {
    changesRoleInPlace: true,
    namesAreIds: false,
    rootIsItsCa: false,
    enrolsUnmanagedNodes: true,
    stateHoldsAddress: true,
  },
  kubeadm: {
    changesRoleInPlace: false,
    namesAreIds: true,
    rootIsItsCa: true,
    enrolsUnmanagedNodes: false,
    stateHoldsAddress: false,
  },
};
