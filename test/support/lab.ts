import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pollFor } from '../../adapters/system/waiting';
import { proxyView } from '../../model/views';
import { down, up, type Forwards } from '../../scripts/src/lab';
import { Host, hub } from '../../scripts/src/lab/host';
import { SERVER_DATA } from '../../scripts/src/lab/hub';
import { processOfService } from '../../scripts/src/lab/inspection';
import { eventually } from './conditions';
import { Operator } from './operator';
import { outcomeOf, removeScratch, succeeded } from './shell';

export { hub };
export { thingsOn } from '../../scripts/src/lab/inspection';
export const hostsFrom = (first: number) =>
  Array.from({ length: 10 }, (_, index) => new Host(`n${first + index}`));
export const [n1, n2, n3, n4] = hostsFrom(1);

/** The script goes in by standard input, as a paste does. */
export function paste(host: Host, script: string) {
  return outcomeOf(host.command(['sh']), { input: `${script}\n` });
}

export async function sh(host: Host, script: string) {
  return succeeded(await paste(host, script)).trim();
}

export async function inspect(host: Host, container: string) {
  return JSON.parse(await host.run([host.engine, 'container', 'inspect', container]))[0];
}

export class Lab extends Operator {
  forwards: Forwards;

  /** Gives the enclosing `describe` a fresh lab. */
  static with(hosts: number, settings = {}, equipment = {}) {
    const lab = new Lab();
    beforeAll(async () => {
      lab.forwards = await up(hosts, { settings, ...equipment });
    }, 15 * 60_000);
    afterAll(async () => {
      await lab.keepNewTypes();
      if (!process.env.KEEP_LAB) await down();
      removeScratch();
    });
    return lab;
  }

  cli(words: string[], input = '') {
    return outcomeOf(hub.command(['beachhead', ...words]), { input });
  }

  async join(host: Host, name = host.name, ...flags: string[]) {
    const invitation = await this.invite(name, ...flags);
    await sh(host, invitation.joinCommand);
    expect(await this.json('node', 'wait', name)).toMatchObject({ name, state: 'ready' });
    return invitation;
  }

  /** Fetches a URL from the hub with curl, which verifies TLS against the serving CA alone. */
  async curl(url: string, ...options: string[]) {
    const { pem } = (await this.http('GET', '/authorities')).body.find(({ role }) => role === 'serving');
    const command = [
      'curl',
      '-sS',
      '--path-as-is',
      '-m',
      '20',
      '--cacert',
      '/dev/fd/3',
      '--capath',
      '/nonexistent',
      ...options,
      url,
    ];
    return outcomeOf(hub.command(['bash', '-c', 'exec 3<<<"$(cat)"; exec "$@"', 'curl', ...command]), {
      input: pem,
    });
  }

  /** Waits for one of the operations to begin a step, and kills the server. It asks Temporal itself, to be quick. */
  async killServerAt(ids: string[], label: string) {
    const server = () => processOfService(hub, 'server');
    const pid = await eventually(async () => {
      await this.operation(ids[0]);
      return server();
    });
    await this.withTemporal(async (client) => {
      const stepsOf = (id: string) =>
        client.workflow
          .getHandle(id)
          .query('steps')
          .catch(() => []);
      const begun = async () =>
        (await Promise.all(ids.map(stepsOf))).flat().find((step) => step.label.startsWith(label));
      await pollFor(begun, 1, AbortSignal.timeout(180_000));
      process.kill(pid, 'SIGKILL');
    });
    await eventually(async () => expect(await server()).not.toBe(pid));
  }

  /** The record alone, without its health and the figures that change by themselves. */
  async recordOf(fqdn: string) {
    return proxyView.parse((await this.http('GET', `/proxies/${fqdn}`)).body);
  }

  async serves(fqdn: string, port = 443) {
    const { stdout, stderr } = await this.curl(`https://${fqdn}:${port}/debian/Packages`);
    expect(stdout + stderr).toContain('Package: beachhead-hello');
  }

  get apiUrl() {
    return `http://127.0.0.1:${this.forwards.api}`;
  }

  get apiToken() {
    return readFileSync(join(SERVER_DATA, 'api-token'), 'utf8').trim();
  }

  get temporalAddress() {
    return `127.0.0.1:${this.forwards.temporal}`;
  }
}
