/** What operators and clients do during the soak. */
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { SECOND } from '../../../model/values/quantities';
import type { Accepted, ProxyView } from '../../../model/views';
import type { Api } from '../api';
import type { Host } from '../lab/host';
import { PARENT_FOLDER } from '../lab/hub';
import { beachhead } from '../lab/operating';
import { FOLDER, HOSTS, permanentProxyOf, SERVING_CA, temporaryProxyOf } from './fleet';
import type { SeededRandom } from './seeded-random';
import { randomFile } from '../sample-parent';

const PACKAGES = 100;
const BOOT_FILES = 8;
const TREE = join(FOLDER, 'tree');

export class Work {
  /** The ids of the operations that the server has said it started. */
  readonly acknowledged: string[] = [];
  readonly downloads = { whole: 0, cutShort: 0, wrong: [] as string[] };
  /** All that has ever been published under each path. */
  private readonly published = new Map<string, Buffer[]>();

  constructor(private readonly api: Api) {}

  /** Together the packages overfill the small cache disk. */
  async prepare(random: SeededRandom): Promise<void> {
    const www = join(PARENT_FOLDER, 'www');
    for (const folder of [join(www, 'pool'), join(TREE, 'images'), join(TREE, 'pxelinux.cfg')])
      await mkdir(folder, { recursive: true });
    for (let index = 1; index <= PACKAGES; index++)
      await this.publish(www, `pool/${index}.rpm`, random.between(1, 3000));
    await writeFile(join(TREE, 'pxelinux.cfg', 'default'), 'default local\n');
    for (let index = 1; index <= BOOT_FILES; index++)
      await this.publish(TREE, `images/${index}.img`, random.between(1, 300));
    await beachhead('cobbler', 'sync', '--force', '--tree', TREE);
  }

  /** Starts a random operation, and waits up to 15 seconds for it to end. */
  async operate(random: SeededRandom): Promise<void> {
    const host = random.pick(HOSTS);
    const start = random.pick<() => Promise<Accepted>>([
      () => this.addOrRemove(host),
      () => this.addOrRemove(host),
      () =>
        this.api.call('PATCH', `/proxies/${temporaryProxyOf(host)}`, {
          maxCacheMb: random.between(100, 900),
        }),
      () =>
        this.api.call('POST', '/renewals', {
          name: random.pick([host.name, permanentProxyOf(host), 'gateway']),
        }),
      () => this.api.call('POST', '/purges', { fqdns: [permanentProxyOf(host)] }),
      () => this.sync(random),
    ]);
    const { id } = (await start()).operation;
    this.acknowledged.push(id);
    await this.api.ended(id, AbortSignal.timeout(15 * SECOND));
  }

  /** A transfer may be cut, but what came before the cut must be right. */
  async download(host: Host, random: SeededRandom): Promise<boolean> {
    const [scheme, path] =
      random.between(1, 5) === 1
        ? ['tftp', `images/${random.between(1, BOOT_FILES)}.img`]
        : ['https', `pool/${random.between(1, PACKAGES)}.rpm`];
    const url = `${scheme}://${permanentProxyOf(host)}/${path}`;
    const file = join(FOLDER, `${host.name}.download`);
    await rm(file, { force: true });
    const whole = await host
      .run(['curl', '-fsS', '--max-time', '20', '--cacert', SERVING_CA, '-o', file, url])
      .then(
        () => true,
        () => false,
      );
    const got = await readFile(file).catch(() => Buffer.alloc(0));
    const right = this.published
      .get(path)
      ?.some((content) => got.equals(whole ? content : content.subarray(0, got.length)));
    if (right) this.downloads[whole ? 'whole' : 'cutShort'] += 1;
    else this.downloads.wrong.push(url);
    return whole;
  }

  private async addOrRemove(host: Host): Promise<Accepted> {
    const fqdn = temporaryProxyOf(host);
    const proxies = await this.api.call<ProxyView[]>('GET', '/proxies');
    return proxies.some((each) => each.fqdn === fqdn)
      ? this.api.call('DELETE', `/proxies/${fqdn}`)
      : this.api.call('POST', '/proxies', {
          fqdn,
          node: host.name,
          httpPort: 81,
          httpsPort: 444,
          salt: false,
        });
  }

  private async sync(random: SeededRandom): Promise<Accepted> {
    await this.publish(TREE, `images/${random.between(1, BOOT_FILES)}.img`, random.between(1, 300));
    return beachhead('cobbler', 'sync', '--force', '--tree', TREE, '--no-wait');
  }

  private async publish(folder: string, path: string, kibibytes: number): Promise<void> {
    const content = randomFile(path, kibibytes * 1024);
    this.published.set(path, [...(this.published.get(path) ?? []), content]);
    await writeFile(join(folder, path), content);
  }
}
