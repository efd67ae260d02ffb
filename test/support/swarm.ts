import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import type { Host } from '../../scripts/src/lab/host';
import { eventually } from './conditions';
import { paste, sh, type Lab } from './lab';
import { scratch } from './shell';

/** What the plain docker CLI says of a swarm. */

export async function swarmId(host: Host) {
  return sh(host, "docker info -f '{{.Swarm.Cluster.ID}}'");
}

/** Each line is a host's name, its state and, for a manager, whether the others reach it. */
export async function nodesSeenBy(host: Host) {
  const lines = await sh(host, "docker node ls --format '{{.Hostname}} {{.Status}} {{.ManagerStatus}}'");
  return lines
    .split('\n')
    .map((line) => line.replace('Leader', 'Reachable').trim())
    .sort();
}

/** Waits until every manager lists just these nodes, and a write on each is read on the next. */
export function isOneSwarm(managers: Host[], agents: Host[] = []) {
  const wanted = [
    ...managers.map(({ name }) => `${name} Ready Reachable`),
    ...agents.map(({ name }) => `${name} Ready`),
  ].sort();
  return eventually(async () => {
    for (const [index, host] of managers.entries()) {
      expect(await nodesSeenBy(host)).toEqual(wanted);
      const name = `probe-${crypto.randomUUID()}`;
      await write(host, name);
      await sh(managers[(index + 1) % managers.length], `docker config rm ${name}`);
    }
  });
}

export function write(host: Host, name: string) {
  return sh(host, `echo ${name} | timeout 20 docker config create ${name} -`);
}

export async function configsOn(host: Host) {
  return (await sh(host, "docker config ls --format '{{.Name}}'"))
    .split('\n')
    .filter((name) => !name.startsWith('probe-'));
}

export function losesLeader(host: Host) {
  return eventually(async () =>
    expect((await paste(host, 'timeout 2 docker node ls')).stderr).toMatch(/does not have a leader/),
  );
}

export async function statusOn(host: Host) {
  return JSON.parse(await sh(host, 'curl -sSf http://127.0.0.1:7481/status'));
}

export function archivesOn(host: Host) {
  return sh(host, 'docker exec beachhead-node ls /var/lib/beachhead/cluster/archives');
}

export function configurationFile(configuration: object) {
  const path = join(scratch(), 'cluster.yaml');
  writeFileSync(path, stringify(configuration));
  return path;
}

/** By the nodes' own reports, which costs no wait for those that are cut off. */
export async function listed(lab: Lab, name: string) {
  return (await lab.http('GET', '/clusters')).body.find((each) => each.name === name);
}

export function isHealthy(lab: Lab, name: string) {
  return eventually(async () => {
    const { state, members } = await listed(lab, name);
    const absent = members.filter((each) => each.state !== 'member');
    expect({ state, absent }).toEqual({ state: 'healthy', absent: [] });
  });
}

export async function workerImage(lab: Lab) {
  return (await lab.json('image', 'list')).find(({ role }) => role === 'node').reference;
}

/** Of hosts that are nodes already. The first manager starts it, and `agent`, which may be a manager, runs the till. */
export async function formSwarm(lab: Lab, name: string, managers: Host[], agent: Host, configuration = {}) {
  const file = configurationFile({ recoverAfter: '3s', backup: { every: 0 }, ...configuration });
  await lab.createCluster(name, 'swarm', managers[0].name, file);
  for (const host of managers) await lab.json('cluster', 'join', name, host.name, '--role', 'manager');
  if (!managers.includes(agent)) await lab.json('cluster', 'join', name, agent.name);
  await deployTill(lab, managers[0], agent);
  await tillRuns(agent);
}

/** A service that has a config and a secret. */
export async function deployTill(lab: Lab, manager: Host, agent: Host) {
  await sh(
    manager,
    `
    echo greeting | docker config create greeting -
    echo 1234 | docker secret create pin -
    docker service create -d --init --name till --constraint node.hostname==${agent.name} --config greeting --secret pin \\
      --no-resolve-image --entrypoint sleep ${await workerImage(lab)} infinity`,
  );
}

export function tillRuns(agent: Host) {
  return eventually(async () =>
    expect(await sh(agent, 'docker exec $(docker ps -q -f name=till) cat /greeting /run/secrets/pin')).toBe(
      'greeting\n1234',
    ),
  );
}

/** Empty on a host that has none. */
export function rootKeyOn(host: Host) {
  return sh(
    host,
    'docker exec beachhead-node sh -c "cat /var/lib/beachhead/cluster/controller.json || true"',
  );
}

export function isLeaderlessLongEnough(host: Host) {
  return eventually(async () => expect((await statusOn(host)).cluster.leaderlessFor).toBeGreaterThan(3000));
}

export function awaitsApproval(lab: Lab, operation: string) {
  return lab.reaches(operation, { label: 'Wait for approval', state: 'running' });
}
