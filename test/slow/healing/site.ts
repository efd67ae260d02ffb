import { X509Certificate } from 'node:crypto';
import type { Host } from '../../../scripts/src/lab/host';
import { SAMPLE_FILE } from '../../../scripts/src/sample-parent';
import { eventually } from '../../support/conditions';
import { inspect, sh, type Lab } from '../../support/lab';
import { statusOn } from '../../support/swarm';

export const PRUNE = 'system prune -af --volumes';

/** A host with one proxy. Its client is on the host itself, so it works while the link is cut. */
export class Site {
  readonly fqdn: string;
  readonly container: string;
  readonly holder: string;

  constructor(
    private readonly lab: Lab,
    readonly host: Host,
  ) {
    this.fqdn = `proxy.${host.fqdn}`;
    this.container = `beachhead-proxy-${this.fqdn}`;
    this.holder = `beachhead-holder-${this.fqdn}`;
  }

  async add(...flags: string[]) {
    const added = await this.lab.json('proxy', 'add', this.fqdn, '--node', this.host.name, ...flags);
    expect([added.warnings, await this.download()]).toEqual([[], 'MISS']);
    return added;
  }

  /** Runs commands of the host's engine, and stops at the first that fails. */
  engine(...commands: string[]) {
    return sh(this.host, commands.map((each) => `${this.host.engine} ${each}`).join(' && '));
  }

  async download() {
    const url = `http://127.0.0.1/debian/${SAMPLE_FILE}`;
    return /X-Cache-Status: (\w+)/.exec(await sh(this.host, `curl -fsS -m 3 -o /dev/null -D - ${url}`))[1];
  }

  /** Waits for the first answer, which must come from the cache that the proxy had. */
  async isBack() {
    expect(await eventually(() => this.download())).toBe('HIT');
  }

  async fingerprint() {
    const served = await sh(this.host, 'openssl s_client -connect 127.0.0.1:443 </dev/null 2>/dev/null');
    return new X509Certificate(served).fingerprint256.replaceAll(':', '').toLowerCase();
  }

  async id() {
    return (await inspect(this.host, this.container)).Id;
  }

  /** Signals the container's processes behind the engine's back, which goes on calling it "running". */
  async signal(name: 'STOP' | 'CONT', pid?: number) {
    const first = pid ?? (await inspect(this.host, this.container)).State.Pid;
    await sh(
      this.host,
      `set -e; inside=$(readlink /proc/${first}/ns/pid); [ "$inside" != "$(readlink /proc/$$/ns/pid)" ]
       for each in /proc/[0-9]*; do
         [ "$(readlink $each/ns/pid)" != "$inside" ] || kill -${name} \${each#/proc/} || true
       done`,
    );
  }

  async conditionOnHost() {
    return (await statusOn(this.host)).proxies.find(({ fqdn }) => fqdn === this.fqdn).condition;
  }

  /** Lists a folder of the node's volume. */
  kept(folder: string) {
    return this.engine(`exec beachhead-node ls /var/lib/beachhead/${folder}`);
  }

  /** Waits until the server's list gives this verdict. */
  async shows(health: string, reason = '') {
    await eventually(async () => {
      const listed = (await this.lab.http('GET', '/proxies')).body.find(({ fqdn }) => fqdn === this.fqdn);
      expect(listed).toMatchObject({ health, healthReason: expect.stringContaining(reason) });
    });
  }

  /** The repairs that the server has heard of, oldest first. */
  async repairs(name = this.fqdn) {
    return (await this.lab.json('events', name))
      .filter(({ type }) => type === 'repaired')
      .toSorted((a, b) => a.at.localeCompare(b.at))
      .map(({ message }) => message);
  }

  workerLog() {
    return this.engine('logs beachhead-node 2>&1');
  }
}
