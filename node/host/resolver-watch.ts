/**
 * Keeps the worker's and the proxies' resolv.conf equal to the host's. An engine copies that file only when a container
 * starts, which after a power cut may be before DHCP has answered.
 *
 * A mount of the host's file would miss a rename or a new symlink, so the file is taken from a fresh container instead.
 * No process needs a restart: all of ours resolve through glibc, which reads the file again when it has changed.
 */
import { readFile, writeFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import type { Engine } from '../../adapters/engine/engine';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { messageOf } from '../../model/errors';
import { isResolverReadDue, nameServersIn } from '../../model/nodes/resolver';
import { LABEL } from '../../model/sites/engine';
import { SECOND } from '../../model/values/quantities';
import { HelperContainers } from '../containers/helper-containers';

const RESOLV_CONF = '/etc/resolv.conf';

/** The file is a mount point, so it can only be rewritten in place. */
const REWRITE = `printf %s "$1" | cmp -s - ${RESOLV_CONF} || { printf %s "$1" >${RESOLV_CONF} && echo changed; }`;

export class ResolverWatch {
  private failing = false;

  /** `isInTrouble` says whether something is out of reach that a dead resolver could explain. */
  constructor(
    private readonly engine: Engine,
    private readonly isInTrouble: () => boolean,
    private readonly log: Log,
  ) {}

  async run(stop: AbortSignal): Promise<void> {
    // The worker's own copy is fresh, and a proxy may have started before DHCP answered.
    await this.update(() => readFile(RESOLV_CONF, 'utf8'));
    let readAt = performance.now();
    let troubleSince: number | undefined;
    for (;;) {
      await pause(2 * SECOND, stop);
      if (stop.aborted) return;
      const now = performance.now();
      troubleSince = this.isInTrouble() ? (troubleSince ?? now) : undefined;
      if (!isResolverReadDue(now - readAt, troubleSince && now - troubleSince)) continue;
      await this.update(() =>
        new HelperContainers(this.engine).run("read the host's resolver", ['cat', RESOLV_CONF]),
      );
      readAt = performance.now();
    }
  }

  /** A failure that repeats is logged once. */
  private async update(read: () => Promise<string>): Promise<void> {
    try {
      await this.spread(await read());
      this.failing = false;
    } catch (error) {
      if (!this.failing) this.log.warn(`Cannot follow the host's resolver: ${messageOf(error)}`);
      this.failing = true;
    }
  }

  private async spread(text: string): Promise<void> {
    const servers = nameServersIn(text);
    // A host's file is empty while its link is down, and the earlier servers are the likeliest to come back.
    if (servers.length === 0) return;
    const changed: string[] = [];
    if (text !== (await readFile(RESOLV_CONF, 'utf8'))) {
      await writeFile(RESOLV_CONF, text);
      changed.push('the worker');
    }
    for (const { name, labels, state } of await this.engine.ourContainers()) {
      if (labels[LABEL.role] === 'proxy' && state === 'running' && (await this.rewriteIn(name, text)))
        changed.push(labels[LABEL.fqdn] ?? name);
    }
    if (changed.length > 0)
      this.log.info(`Gave the host's resolver (${servers.join(', ')}) to ${changed.join(', ')}`);
  }

  /** A container that has stopped meanwhile gets a fresh copy when it starts, and must not hold up the others. */
  private async rewriteIn(container: string, text: string): Promise<boolean> {
    const output = await this.engine
      .ask(`set the resolver of ${container}`, async (docker) => {
        const exec = await docker
          .getContainer(container)
          .exec({ Cmd: ['sh', '-c', REWRITE, 'sh', text], AttachStdout: true });
        return buffer(await exec.start({}));
      })
      .catch(() => undefined);
    return (await this.engine.textOf(output)).includes('changed');
  }
}
