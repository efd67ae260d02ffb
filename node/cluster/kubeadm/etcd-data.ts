import { randomUUID } from 'node:crypto';
import { pollFor } from '../../../adapters/system/waiting';
import { BeachheadError } from '../../../model/errors';
import { endpointOf } from '../../../model/values/addresses';
import { MINUTE } from '../../../model/values/quantities';
import { accepts } from '../../host/addresses';
import type { KubeadmHost } from './host';
import { CONTROL_PLANE_PODS, ETC, PARKED, type ControlPlane } from './installation';

export type LocalMember = ControlPlane['member'];

/**
 * A restore raises etcd's revision by far more than the cluster can have written since the snapshot. Otherwise
 * revisions would go backwards, and watchers would keep stale caches.
 */
const BUMP = 1_000_000_000;

/**
 * Tools from the cluster's own etcd image are sure to match its database, so they are tried first. etcd's builds have
 * etcdutl. Kubernetes' builds have only etcdctl, which can restore in 3.5 but not in 3.6. The last line of output names
 * the tool that succeeded.
 */
const RESTORE = `
  snapshot=$1 work=$2/beachhead socket=$3 image=$4 && shift 4
  rm -rf "/host$work"
  trap 'rm -rf "/host$work"' EXIT
  install -D -m 600 "$snapshot" "/host$work/snapshot.db"
  in_image() {
    host ctr --address "$socket" --namespace k8s.io run --rm --cgroup '' --mount "type=bind,src=$work,dst=/host$work,options=rbind:rw" \\
      "$image" "beachhead-restore-$1-$(date +%s)" "$@"
  }
  for tool in 'in_image etcdutl' 'in_image etcdctl' etcdutl; do
    rm -rf "/host$work/restored"
    if $tool snapshot restore "/host$work/snapshot.db" --data-dir "/host$work/restored" "$@" >/tmp/said 2>&1 &&
      [ -s "/host$work/restored/member/snap/db" ]; then
      rm "/host$work/snapshot.db"
      sync -f "/host$work"
      trap - EXIT
      echo "$tool"
      exit
    fi
    echo "$tool: $(tail -n 1 /tmp/said | cut -c -300)"
  done
  exit 1`;

const REPLACE = `
  cd "/host$1"
  [ ! -e member ] || mv member beachhead/replaced
  mv beachhead/restored/member .
  sync -f .`;

const DISCARD = 'rm -rf "/host$1/beachhead"';

/**
 * Stops ("parks") the control plane by moving its static pod manifests aside. etcd's manifest is moved first and put
 * back last, because its absence is what marks the control plane as parked.
 */
const PARK = `
  mkdir -p /host${ETC}/${PARKED}
  for name in ${CONTROL_PLANE_PODS.join(' ')}; do
    [ ! -e /host${ETC}/manifests/$name.yaml ] || mv /host${ETC}/manifests/$name.yaml /host${ETC}/${PARKED}/
  done`;

/**
 * A kubelet that has not reached the API server since it started stops no pod whose manifest has gone, as after a
 * reboot without quorum. Once restarted it knows nothing of those pods, and so does not start them again.
 */
const KILL_PARKED = `
  host systemctl restart kubelet
  for name in ${CONTROL_PLANE_PODS.join(' ')}; do
    filter='labels."io.kubernetes.pod.namespace"==kube-system,labels."io.kubernetes.container.name"=='$name
    for id in $(host ctr --address "$1" --namespace k8s.io containers list --quiet "$filter"); do
      host ctr --address "$1" --namespace k8s.io tasks kill --signal SIGKILL "$id" || true
    done
  done`;

/**
 * Starts the control plane again. With no data etcd would start a new cluster, so if the replacement of its data was
 * interrupted, that data is put back first.
 */
const UNPARK = `
  for data in replaced restored/member; do
    [ -e "/host$1/member" ] || [ ! -e "/host$1/beachhead/$data" ] || mv "/host$1/beachhead/$data" "/host$1/member"
  done
  for name in ${CONTROL_PLANE_PODS.toReversed().join(' ')}; do
    [ ! -e /host${ETC}/${PARKED}/$name.yaml ] || mv /host${ETC}/${PARKED}/$name.yaml /host${ETC}/manifests/
  done
  rm -rf /host${ETC}/${PARKED} "/host$1/beachhead"
  host systemctl restart kubelet`;

/** etcd's data folder on the host. A snapshot is restored beside the data, which is then replaced by renaming. */
export class EtcdData {
  constructor(private readonly host: KubeadmHost) {}

  /**
   * Restores a snapshot beside the live data, and returns the name of the tool that did it. The new token gives the
   * cluster a new id, so that no old member can rejoin it.
   */
  async restore(
    snapshot: { path: string; copied: boolean },
    { name, image, folder, peerUrl }: LocalMember,
    containerdSocket: string,
  ): Promise<string> {
    const options = [
      `--name=${name}`,
      `--initial-cluster=${name}=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster-token=${randomUUID()}`,
      `--bump-revision=${BUMP}`,
      '--mark-compacted',
      `--skip-hash-check=${String(snapshot.copied)}`,
    ];
    const words = [snapshot.path, folder, containerdSocket, image, ...options];
    const output = await this.host.run("restore etcd's snapshot", RESTORE, ...words);
    const fromImage = /^in_image (\w+)$/m.exec(output)?.[1];
    return fromImage === undefined ? "the worker's etcdutl" : `the etcd image's ${fromImage}`;
  }

  async discard({ folder }: LocalMember): Promise<void> {
    await this.host.run('remove the restored data', DISCARD, folder);
  }

  /** Puts the restored data in place, on a host where etcd does not run. */
  async replace(member: LocalMember): Promise<void> {
    await this.host.run("replace etcd's data", REPLACE, member.folder);
    await this.discard(member);
  }

  /**
   * Like `replace`, on a host where etcd runs. The control plane is stopped, and started again even after a failure.
   */
  async replaceRunning(member: LocalMember, containerdSocket: string): Promise<void> {
    const peer = endpointOf(new URL(member.peerUrl));
    const stopsWithin = (time: number): Promise<boolean> =>
      pollFor(async () => !(await accepts(peer)) || undefined, 200, AbortSignal.timeout(time)).catch(
        () => false,
      );
    try {
      await this.host.run('stop the control plane', PARK);
      if (!(await stopsWithin(MINUTE)))
        await this.host.run('kill the control plane', KILL_PARKED, containerdSocket);
      if (!(await stopsWithin(2 * MINUTE)))
        throw new BeachheadError('Unavailable', 'etcd has not stopped. Stop its container by hand.');
      await this.host.run("replace etcd's data", REPLACE, member.folder);
    } finally {
      await this.unpark(member);
    }
  }

  async unpark({ folder }: LocalMember): Promise<void> {
    await this.host.run('start the control plane', UNPARK, folder);
  }
}
