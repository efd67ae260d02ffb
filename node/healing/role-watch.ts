import { Mutex } from 'async-mutex';
import type Docker from 'dockerode';
import { join } from 'node:path';
import { z } from 'zod';
import type { Engine } from '../../adapters/engine/engine';
import { imageOfWorker } from '../../adapters/engine/worker-container';
import {
  containerStateOf,
  NO_BACK_OFF,
  planRoleRepair,
  type RepairPlan,
  type RoleHistory,
} from '../../model/nodes/healing';
import { CONTROLLER_CONTAINER, LABEL } from '../../model/sites/engine';
import type { Listing } from './engine-watch';
import { KeptFiles } from './kept-files';
import type { RepairLog } from './repair-log';

export const ROLES = { controller: 'controller', declared: 'declared' };

/** The ones that we set. The others hold an engine's defaults, which it may not accept back. */
const HOST_OPTIONS = [
  'Binds',
  'PortBindings',
  'NetworkMode',
  'SecurityOpt',
  'RestartPolicy',
  'LogConfig',
] as const;

const keptContainer = z.object({
  format: z.literal(1),
  name: z.string(),
  image: z.string(),
  options: z.custom<Docker.ContainerCreateOptions>((value) => typeof value === 'object' && value !== null),
});

type KeptContainer = z.output<typeof keptContainer>;

/** Keeps the containers of the node's cluster role running: the controller, and those that the cluster declares. */
export class RoleWatch {
  private readonly files: KeptFiles<KeptContainer>;
  private readonly histories = new Map<string, RoleHistory>();
  private readonly lock = new Mutex();
  private changedAt = -Infinity;

  constructor(
    private readonly engine: Engine,
    directory: string,
  ) {
    this.files = new KeptFiles(join(directory, 'cluster', 'containers'), keptContainer);
  }

  /** Forgets all but the `wanted` containers, and runs the work that makes it so. No repair runs meanwhile. */
  change(wanted: string[], work: () => Promise<void>): Promise<void> {
    return this.lock.runExclusive(async () => {
      for (const { name } of await this.files.all())
        if (!wanted.includes(name)) await this.files.delete(name);
      await work().finally(() => (this.changedAt = performance.now()));
    });
  }

  /** Copies the options from the engine, which works for a container that an older worker made too. */
  async keep(name: string): Promise<void> {
    const { Config, HostConfig } = await this.engine.inspect(name);
    const { Image: image, Entrypoint, Cmd, Env, ExposedPorts, Labels } = Config;
    const access = Object.fromEntries(
      HOST_OPTIONS.map((option): [string, unknown] => [option, HostConfig[option]]),
    );
    const options = { Entrypoint, Cmd, Env, ExposedPorts, Labels, HostConfig: access };
    await this.files.put(name, { format: 1, name, image, options });
  }

  /** Throws the first failure, after it has tried every repair that is due. */
  async look(listing: Listing, repairs: RepairLog): Promise<void> {
    const due = await this.unlessChanged(listing, () => this.plan(listing));
    const work = (due ?? []).map(([kept, repair]) => this.repair(listing, kept, repair, repairs));
    await Promise.allSettled(work);
    await Promise.all(work);
  }

  private async plan({ containers }: Listing): Promise<[KeptContainer, RepairPlan][]> {
    const all = await this.files.all();
    for (const { name, labels } of containers) {
      if (Object.values(ROLES).includes(labels[LABEL.role] ?? '') && !all.some((each) => each.name === name))
        await this.keep(name);
    }
    return all.flatMap((kept) => {
      const { name } = kept;
      const state = containerStateOf(containers.find((each) => each.name === name));
      const before = this.histories.get(name) ?? NO_BACK_OFF;
      const { history, repair } = planRoleRepair(name, before, state, performance.now());
      this.histories.set(name, history);
      return repair ? [[kept, repair]] : [];
    });
  }

  private async repair(
    listing: Listing,
    { name, image: keptImage, options }: KeptContainer,
    { action, message }: RepairPlan,
    repairs: RepairLog,
  ): Promise<void> {
    const { engine } = this;
    // An upgrade may have removed the image that the controller had.
    const image = name === CONTROLLER_CONTAINER ? await imageOfWorker(engine) : keptImage;
    // Pull outside the lock, so that a slow registry cannot block a recovery's steps.
    if (action === 'recreate' && !(await engine.images.has(image))) await engine.images.pull(image);
    await this.unlessChanged(listing, async () => {
      if (action === 'recreate') {
        await engine.removeContainer(name);
        await engine.create({ ...options, name, Image: image });
      }
      await (action === 'unpause' ? engine.unpause(name) : engine.start(name));
      await repairs.add(message);
    });
  }

  private unlessChanged<Value>({ askedAt }: Listing, work: () => Promise<Value>): Promise<Value | undefined> {
    return this.lock.runExclusive(() => (this.changedAt < askedAt ? work() : undefined));
  }
}
