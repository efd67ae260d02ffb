import { randomUUID } from 'node:crypto';
import { fingerprintOf } from '../../adapters/pki/certificates';
import { shakeHands } from '../../adapters/pki/handshake';
import type { Fleet } from '../../adapters/store/fleet';
import { readWhole } from '../../adapters/store/object-store';
import type { Operations } from '../../adapters/temporal/operations';
import { messageOf } from '../../model/errors';
import {
  checkOfBackup,
  checkOfClocks,
  checkOfEngines,
  checkOfHealth,
  checkOfHold,
  checkOfRecords,
  checkOfSize,
  checksOfDamage,
  type Check,
} from '../../model/fleet/diagnosis';
import { statusOf } from '../../model/health/status';
import { splitHostPort } from '../../model/values/addresses';
import type { DamageFinder } from './damage';
import type { Overview } from './overview';

/** Tests the services that a server depends on, from that server. */
export class Doctor {
  constructor(
    private readonly parts: {
      fleet: Fleet;
      operations: Operations;
      overview: Overview;
      damage: DamageFinder;
    },
    private readonly setUp: { gateways: string[]; temporal: string; embedded: boolean },
  ) {}

  /** `clocks` has the clock offsets that the caller already knows, such as the CLI's. */
  async examine(clocks: [string, number][]): Promise<Check[]> {
    const tried = await Promise.all([
      trial('temporal', 'Check the settings under "temporal".', () => this.tryTemporal()),
      trial('store', 'Check the settings under "s3", and the room on its disks.', () =>
        this.tryStore(clocks),
      ),
      ...this.setUp.gateways.map((address) =>
        trial('gateway', `Sites dial ${address}: check its DNS, its firewall and "advertise".`, () =>
          this.tryGateway(address),
        ),
      ),
    ]);
    const { subjects, server, unknown, proxies, nodes: byName } = await this.parts.overview.survey();
    const nodes = [...byName.values()].filter((facts) => facts !== undefined);
    for (const { view, contact: { clockOffset } = {} } of nodes)
      if (view.state === 'ready' && clockOffset !== undefined) clocks.push([view.name, clockOffset]);
    const missing = nodes.flatMap(({ view, contact: { missing = [] } = {} }) =>
      missing.map((fqdn) => ({ fqdn, node: view.name })),
    );
    return [
      ...tried,
      ...(server.hold ? [checkOfHold(server.hold)] : []),
      checkOfHealth(statusOf(subjects)),
      checkOfRecords(unknown, missing),
      ...checksOfDamage(await this.parts.damage.find('exact')),
      checkOfEngines(
        nodes
          .filter(({ view, contact }) => view.state === 'ready' && contact?.engineHangs)
          .map(({ view }) => view.name),
      ),
      checkOfClocks(clocks),
      checkOfBackup(server.lastBackup, Date.now()),
      checkOfSize(nodes.length + proxies.size, this.setUp.embedded),
    ];
  }

  private async tryTemporal(): Promise<string> {
    await this.parts.operations.run('probe', {});
    return `A workflow has run on ${this.setUp.temporal}.`;
  }

  private async tryStore(clocks: [string, number][]): Promise<string> {
    const { store } = this.parts.fleet;
    const key = `probes/${randomUUID()}`;
    await store.write(key, Buffer.from(key));
    try {
      clocks.push(['the store', ((await store.writtenAt(key))?.getTime() ?? Date.now()) - Date.now()]);
      if (String(await readWhole(store, key)) !== key || !(await store.list('probes/')).includes(key))
        throw new Error('It does not give back or list what was just written.');
    } finally {
      await store.delete(key);
    }
    return `${store.location} writes, lists, reads and deletes.`;
  }

  private async tryGateway(address: string): Promise<string> {
    const { authorities, serverCertificates } = this.parts.fleet;
    const [trust, own] = await Promise.all([authorities.read(), serverCertificates.get('gateway')]);
    const target = splitHostPort(address);
    const root = trust.roots.fleet.map(({ certificate }) => String(certificate)).join('');
    await shakeHands(target, { name: target.host, root, fingerprint: fingerprintOf(own?.certificate ?? '') });
    return `${address} answers with this fleet's certificate.`;
  }
}

function trial(check: string, advice: string, attempt: () => Promise<string>): Promise<Check> {
  return attempt().then(
    (message) => ({ check, state: 'ok', message }),
    (error: unknown) => ({
      check,
      state: 'failed',
      message: `${messageOf(error).replace(/\.?$/, '.')} ${advice}`,
    }),
  );
}
