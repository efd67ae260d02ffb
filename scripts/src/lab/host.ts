import { spawn } from 'node:child_process';
import { existsSync, openSync, readFileSync, statSync } from 'node:fs';
import { mkdir, readFile, rm, stat, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ROOT } from '../../../adapters/system/installation';
import { runProgram } from '../../../adapters/system/programs';
import { pollFor } from '../../../adapters/system/waiting';
import { MINUTE } from '../../../model/values/quantities';
import { shellQuote } from '../../../model/values/text';
import { kill, killAllIn, processesBeside } from './processes';
import { inCgroup, prepareSystem, type Kind } from './systemd';

export const LAB_DIRECTORY = '/var/lib/beachhead-lab';
export const LAB_SOURCES = join(ROOT, 'scripts', 'src', 'lab');
export const NAMESPACE_PREFIX = 'beachhead-';
export const MAX_HOSTS = 200;

const NETWORK = '10.77.0';
const BRIDGE = 'lab0';

/** Nothing in a host's environment may point at the machine's own engine, cloud or proxy. */
const FOREIGN_VARIABLE = /^(DOCKER_|BEACHHEAD_|AWS_|XDG_|SSH_)|_proxy$/i;

const SYSTEMD_ENVIRONMENT = ['env', '-i', 'HOME=/root', 'PATH=/usr/local/bin:/usr/sbin:/usr/bin'];

/**
 * One host: namespaces, an engine, and a disk of its own. A plain host's disk lies over the machine's files. A host that
 * was given a kind has a Debian 13 with systemd.
 */
export class Host {
  readonly fqdn: string;
  readonly address: string;
  readonly address6: string;
  readonly folder: string;
  readonly namespace: string;

  constructor(readonly name: string) {
    this.fqdn = `${name}.lab.test`;
    const number = name === 'hub' ? 1 : 10 + Number(name.slice(1));
    this.address = `${NETWORK}.${number}`;
    this.address6 = `fd77::${number}`;
    this.folder = join(LAB_DIRECTORY, name);
    this.namespace = NAMESPACE_PREFIX + name;
  }

  get kind(): Kind | undefined {
    const file = join(this.folder, 'kind');
    return existsSync(file) ? (readFileSync(file, 'utf8') as Kind) : undefined;
  }

  /** The command of its engine. */
  get engine(): Kind {
    return this.kind ?? 'docker';
  }

  async setKind(kind: Kind): Promise<void> {
    await mkdir(this.folder, { recursive: true });
    await symlink(await prepareSystem(kind), join(this.folder, 'base'));
    await writeFile(join(this.folder, 'kind'), kind);
  }

  /** The command line that runs `words` on this host. */
  command(words: string[]): string[] {
    const holder = this.holder();
    if (holder === undefined)
      throw new Error(`The lab has no running host named ${this.name}. See "scripts/lab up".`);
    const entered = ['nsenter', '--target', holder, '--all', ...SYSTEMD_ENVIRONMENT];
    if (this.kind) return [...inCgroup(`${this.namespace}/operator`), ...entered, ...words];
    return ['nsenter', '--target', holder, '--net', '--uts', '--mount', ...this.environment(), ...words];
  }

  /** Where the machine finds one of this host's files or sockets. */
  pathOf(path: string): string {
    return `/proc/${this.holder() ?? 'none'}/root${path}`;
  }

  run(words: string[], input?: string | Buffer): Promise<string> {
    return runProgram(this.command(words), input);
  }

  /** The bridge is in the hub's namespace, so the machine's own network is never touched. */
  async connect(): Promise<void> {
    await runProgram(['ip', 'netns', 'add', this.namespace]);
    await this.ip('link set lo up');
    await (this.name === 'hub' ? this.makeBridge() : this.plugIn());
    if (existsSync('/proc/net/if_inet6'))
      await this.ip(`address add ${this.address6}/64 dev ${this.name === 'hub' ? BRIDGE : 'eth0'} nodad`);
  }

  /** Adds a service, which starts at each boot and again whenever it ends. */
  async install(service: string, words: string[]): Promise<void> {
    await mkdir(join(this.folder, 'services'), { recursive: true });
    await writeFile(join(this.folder, 'services', service), `exec ${words.map(shellQuote).join(' ')}\n`);
  }

  boot(): Promise<void> {
    return this.kind ? this.bootSystemd() : this.bootPlain();
  }

  async waitFor(what: string, look: () => Promise<unknown>): Promise<void> {
    await pollFor(look, 200, AbortSignal.timeout(2 * MINUTE)).catch((cause: unknown) => {
      throw new Error(`${this.name} did not start ${what} (${String(cause)}). See ${this.folder}/log.`);
    });
  }

  /** Kills every process of the host, as a power cut would. */
  async powerOff(): Promise<void> {
    // The embedded Temporal has a network of its own, so it would outlive the host's namespace.
    const holder = this.holder();
    if (holder !== undefined) (await processesBeside(holder)).forEach(kill);
    await killAllIn(this.namespace, this.namespace);
  }

  async reboot(): Promise<void> {
    await this.powerOff();
    await this.boot();
  }

  /** Gives the host an empty disk. */
  async wipe(): Promise<void> {
    await this.powerOff();
    for (const part of ['disk', 'docker', 'home', 'log'])
      await rm(join(this.folder, part), { recursive: true, force: true });
    await this.boot();
  }

  /**
   * Drops the host's packets silently, as a failed line would. The host and its `companions` still reach each other.
   */
  async cut(...companions: Host[]): Promise<void> {
    if (companions.length === 0) return hub.ip(`link set ${this.name} nomaster`);
    const island = `island-${this.name}`;
    await hub.ip(`link show ${island}`).catch(() => hub.addBridge(island));
    return hub.ip(...[this, ...companions].map(({ name }) => `link set ${name} master ${island}`));
  }

  heal(): Promise<void> {
    return hub.ip(`link set ${this.name} master ${BRIDGE}`);
  }

  private async bootPlain(): Promise<void> {
    const hasKubelet = existsSync(join(this.folder, 'services', 'kubelet'));
    await this.install('dockerd', [
      ...['dockerd', '--data-root', join(this.folder, 'docker'), '--cgroup-parent', `/${this.namespace}`],
      ...(hasKubelet ? ['--containerd', '/run/containerd/containerd.sock'] : []),
    ]);
    await this.start(['unshare', '--uts', '--mount', ...this.environment(), ...this.script('boot.sh')], () =>
      this.run(['docker', 'version']),
    );
    const imported = join(this.folder, 'disk/var/lib/containerd/imported');
    if (hasKubelet) await this.waitFor('containerd', () => stat(imported).catch(() => undefined));
  }

  private bootSystemd(): Promise<void> {
    const namespaces = ['unshare', '--cgroup', '--pid', '--fork', '--mount', '--uts', '--ipc'];
    const script = [...this.script('boot-systemd.sh'), ROOT, process.execPath];
    // Until it has changed its root, the host's process 1 still has the machine's files.
    const isUp = '[ "$(cat /proc/1/comm)" = systemd ] && systemctl is-active multi-user.target';
    return this.start([...inCgroup(this.namespace), ...namespaces, ...script], () =>
      this.run(['sh', '-c', isUp]),
    );
  }

  private script(name: string): string[] {
    return ['sh', join(LAB_SOURCES, name), this.name, this.folder, this.address, hub.address];
  }

  private async start(words: string[], answers: () => Promise<string>): Promise<void> {
    await rm(join(this.folder, 'holder.pid'), { force: true });
    const logFile = join(this.folder, 'boot.log');
    const log = openSync(logFile, 'w');
    // Unlike "ip netns exec", nsenter keeps the cgroup mounts that an engine needs.
    const booting = spawn('nsenter', [`--net=/run/netns/${this.namespace}`, ...words], {
      detached: true,
      stdio: ['ignore', log, log],
    });
    booting.unref();
    await this.waitFor('its engine', async () => {
      if (booting.exitCode !== null) throw new Error(await readFile(logFile, 'utf8'));
      return this.holder() && answers().catch(() => undefined);
    });
  }

  private async makeBridge(): Promise<void> {
    // Without a fixed MAC address a bridge takes that of a port, and so changes address when that host is cut off.
    await this.addBridge(BRIDGE, 'address 02:00:00:77:00:01');
    await this.ip(`address add ${this.address}/24 dev ${BRIDGE}`);
  }

  private async addBridge(name: string, options = ''): Promise<void> {
    await this.ip(`link add ${name} up ${options} type bridge`);
    // The hub's Docker drops forwarded packets by default, and the kernel treats bridged packets as forwarded.
    const rule = ['-A', 'FORWARD', '-i', name, '-o', name, '-j', 'ACCEPT'];
    await runProgram(['ip', 'netns', 'exec', this.namespace, 'iptables', ...rule]);
  }

  private async plugIn(): Promise<void> {
    await hub.ip(
      `link add ${this.name} up master ${BRIDGE} type veth peer name eth0 netns ${this.namespace}`,
    );
    await this.ip(
      `address add ${this.address}/24 dev eth0`,
      'link set eth0 up',
      `route add default via ${hub.address}`,
    );
  }

  private async ip(...commands: string[]): Promise<void> {
    await runProgram(['ip', '-netns', this.namespace, '-batch', '-'], `${commands.join('\n')}\n`);
  }

  private environment(): string[] {
    return [
      ...['env', '--chdir', process.cwd()],
      ...Object.keys(process.env).flatMap((name) => (FOREIGN_VARIABLE.test(name) ? ['-u', name] : [])),
      `PATH=/usr/local/bin:${process.env.PATH ?? ''}`,
      `HOME=${join(this.folder, 'home')}`,
      'AWS_EC2_METADATA_DISABLED=true',
    ];
  }

  /** A stale file may name a process id that has been used again, so the namespace is checked too. */
  private holder(): string | undefined {
    const file = join(this.folder, 'holder.pid');
    const pid = existsSync(file) ? readFileSync(file, 'utf8').trim() : '';
    const inode = (path: string): number | undefined => statSync(path, { throwIfNoEntry: false })?.ino;
    const own = inode(`/run/netns/${this.namespace}`);
    return pid !== '' && own !== undefined && inode(`/proc/${pid}/ns/net`) === own ? pid : undefined;
  }
}

export const hub = new Host('hub');
