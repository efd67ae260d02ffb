import { spawn } from 'node:child_process';
import { mkdir, readdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ensureImages } from '../../../adapters/engine/image-build';
import { hasCondaClient } from '../../../adapters/system/conda';
import { isRoot } from '../../../adapters/system/debian-packages';
import { unlessMissing } from '../../../adapters/system/files';
import { CLI } from '../../../adapters/system/installation';
import { freePort } from '../../../adapters/system/ports';
import { runProgram } from '../../../adapters/system/programs';
import { say } from '../../../adapters/system/progress';
import { TEMPORAL_UI_PATH } from '../../../model/fleet/temporal-calls';
import { shellQuote } from '../../../model/values/text';
import { ensurePrograms, garageProgram, obstacleTo, temporalProgram, type Program } from '../tools';
import { Host, LAB_DIRECTORY, NAMESPACE_PREFIX } from './host';
import { FORWARDED, forwardingSocket, SERVER_DATA, startHub } from './hub';
import { installKubernetes, prepareKubernetes } from './kubernetes';
import { kill } from './processes';
import { prepareSystem, type Kind } from './systemd';

const PROGRAMS: Program[] = ['dockerd', 'docker', 'ip', 'iptables', 'nsenter', 'dnsmasq', 'socat', 'curl'];
const FORWARDERS = join(LAB_DIRECTORY, 'forwarders');

/** The machine's loopback ports that lead to the hub's. */
export type Forwards = Record<keyof typeof FORWARDED, number>;

/** Why the lab cannot run here, if it cannot. */
export async function labObstacle(): Promise<string | undefined> {
  if (process.platform !== 'linux' || !isRoot) return 'it needs root on Linux';
  if (!hasCondaClient())
    return 'it needs micromamba, mamba or conda, to install Garage and Node from conda-forge';
  const refusal = (): string => 'this machine does not allow new network and mount namespaces';
  return (
    obstacleTo(PROGRAMS) ??
    runProgram(['unshare', '--net', '--mount', '--uts', 'true']).then(() => undefined, refusal)
  );
}

/** Installs and builds all that `up` needs. */
export async function prepareLab(): Promise<{ programs: Record<string, string>; archives: string[] }> {
  const obstacle = await labObstacle();
  if (obstacle !== undefined) throw new Error(`The lab cannot run here: ${obstacle}.`);
  await ensurePrograms(PROGRAMS);
  const programs = { temporal: await temporalProgram(), garage: await garageProgram() };
  return { programs, archives: Object.values(await ensureImages()).map(({ archive }) => archive) };
}

interface LabOptions {
  kubernetes?: boolean;
  /** The hosts that get systemd, by name, each with its engine. */
  kinds?: Record<string, Kind>;
  settings?: object;
  /** Another build to run, with the archives of its images. */
  release?: { cli: string; archives: string[] };
}

/** Starts afresh, whatever an earlier lab left. */
export async function up(
  count: number,
  { kubernetes = false, kinds = {}, settings = {}, release }: LabOptions = {},
): Promise<Forwards> {
  const { programs, archives } = await prepareLab();
  const kubernetesFiles = kubernetes ? await prepareKubernetes() : undefined;
  const hosts = Array.from({ length: count }, (_, index) => new Host(`n${index + 1}`));
  for (const [name, kind] of Object.entries(kinds)) {
    if (!hosts.some((host) => host.name === name))
      throw new Error(`There is no ${name} among ${count} hosts.`);
    if (kubernetes)
      throw new Error('A kubelet cannot run on a host with systemd here. Leave out one of the two.');
    await prepareSystem(kind);
  }
  await down();
  say(`Starting the hub and ${count === 1 ? '1 host' : `${count} hosts`}`);

  const bin = join(LAB_DIRECTORY, 'bin');
  await mkdir(bin, { recursive: true });
  const launcher = `#!/bin/sh\nexec ${shellQuote(process.execPath)} ${shellQuote(release?.cli ?? CLI)} "$@"\n`;
  await writeFile(join(bin, 'beachhead'), launcher, { mode: 0o755 });
  for (const [name, path] of Object.entries({
    ...programs,
    ...(kubernetesFiles && { kubectl: kubernetesFiles.programs.kubectl }),
  })) {
    if (path !== `/usr/local/bin/${name}`) await symlink(path, join(bin, name));
  }

  await startHub(hosts, release?.archives ?? archives, settings);
  for (const host of hosts) {
    await host.connect();
    const kind = kinds[host.name];
    if (kind) await host.setKind(kind);
    if (kubernetesFiles) await installKubernetes(host, kubernetesFiles);
  }
  await Promise.all(hosts.map((host) => host.boot()));
  return {
    api: await forward(FORWARDED.api),
    temporal: await forward(FORWARDED.temporal),
  };
}

export async function down(): Promise<void> {
  for (const pid of (await unlessMissing(readdir(FORWARDERS))) ?? []) {
    const command = await readFile(`/proc/${pid}/cmdline`, 'utf8').catch(() => '');
    if (command.includes(`UNIX-CONNECT:${LAB_DIRECTORY}/`)) kill(-Number(pid));
  }
  const namespaces = ((await unlessMissing(readdir('/run/netns'))) ?? []).filter((name) =>
    new RegExp(`^${NAMESPACE_PREFIX}(hub|n\\d+)$`).test(name),
  );
  for (const namespace of namespaces) {
    await new Host(namespace.slice(NAMESPACE_PREFIX.length)).powerOff();
    await runProgram(['ip', 'netns', 'delete', namespace]);
  }
  await rm(LAB_DIRECTORY, { recursive: true, force: true });
}

/** A socket file crosses namespaces, so no interface or route is added to the machine. */
async function forward(hubPort: number): Promise<number> {
  const port = await freePort(hubPort);
  const listen = `TCP-LISTEN:${port},bind=127.0.0.1,reuseaddr,fork,backlog=128`;
  const forwarder = spawn('socat', [listen, `UNIX-CONNECT:${forwardingSocket(hubPort)}`], {
    detached: true,
    stdio: 'ignore',
  });
  forwarder.unref();
  await mkdir(FORWARDERS, { recursive: true });
  await writeFile(join(FORWARDERS, String(forwarder.pid)), '');
  return port;
}

export function describeLab({ api }: Forwards): string {
  return [
    `Page and API: http://127.0.0.1:${api}`,
    `Temporal UI:  http://127.0.0.1:${api}${TEMPORAL_UI_PATH}`,
    `Sign in with: the token in ${join(SERVER_DATA, 'api-token')}`,
    'Try:          scripts/lab exec hub beachhead node list',
    'End it with:  scripts/lab down',
  ].join('\n');
}
