/** What each engine can do for a node. infra/join.sh refuses the same engines before it downloads anything. */

export interface EngineFacts {
  kind: 'docker' | 'podman';
  /** As images name it, such as amd64. */
  architecture: string;
  rootless: boolean;
  remapsUsers: boolean;
  containerdStore: boolean;
  /** Docker's own firewall rules are nftables rules, and not iptables rules. */
  nftables: boolean;
}

/** Why the server cannot make this engine a node through its API alone, if it cannot. */
export function obstacleToRemoteJoin({ kind, rootless, remapsUsers }: EngineFacts): string | undefined {
  if (rootless)
    return "This engine is rootless, so a proxy could not listen on the host's network. Use an engine that runs as root.";
  if (remapsUsers)
    return "This engine has userns-remap on, so the worker could use neither its socket nor the host's network. Turn that off in daemon.json.";
  if (kind === 'podman')
    return 'This engine is Podman, which needs a systemd unit to bring containers back after a reboot. Paste the join line on the host, which installs one.';
  return undefined;
}

export function obstacleToSwarm({ kind, nftables }: EngineFacts): string | undefined {
  if (kind === 'podman')
    return 'its engine is Podman, which has no swarm mode. Use Docker there, or the kubeadm driver.';
  if (nftables)
    return 'its Docker has the nftables firewall back end, which does not support swarm mode. Set "firewall-backend" to "iptables" in daemon.json.';
  return undefined;
}

/** Only Docker's classic store loads an archive that leaves out the layers which the engine already has. */
export function needsWholeArchives({ kind, containerdStore }: EngineFacts): boolean {
  return kind === 'podman' || containerdStore;
}
