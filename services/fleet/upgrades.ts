import { missingImage } from '../../adapters/store/images';
import { BeachheadError } from '../../model/errors';
import { Damage, describeSkipped } from '../../model/fleet/damage';
import { imageRole } from '../../model/fleet/images';
import type { Scope } from '../../model/fleet/scope';
import {
  isBehind,
  isChosen,
  nextWave,
  nodesToUpgrade,
  siteOf,
  type Images,
  type NodeChoice,
  type Site,
  type UpgradeForm,
  type Wave,
} from '../../model/fleet/upgrade';
import { nextSpan, type Span } from '../../model/values/link-policy';
import type { NodeName } from '../../model/values/names';
import { countOf } from '../../model/values/text';
import type { ProxyView } from '../../model/views';
import { firstExpiryAmong } from '../proxies/expiry';
import type { Services } from '../services';
import { DamageFinder } from './damage';
import type { Overview } from './overview';

interface UpgradeScope {
  form: UpgradeForm;
  images: Images;
}

export async function proxiesByNodeIn(overview: Overview): Promise<Map<string | undefined, ProxyView[]>> {
  const byNode = new Map<string | undefined, ProxyView[]>();
  for (const { view, revoked } of await overview.proxies())
    if (!revoked && !byNode.get(view.node)?.push(view)) byNode.set(view.node, [view]);
  return byNode;
}

export async function chosenNodes(overview: Overview, choice: NodeChoice, scope: Scope): Promise<NodeName[]> {
  const proxies = await proxiesByNodeIn(overview);
  return (await overview.nodes(scope)).flatMap(({ view }) =>
    isChosen(choice, view, proxies.get(view.name) ?? []) ? (view.name as NodeName) : [],
  );
}

/** Finds which sites are behind the server's images, and which go next. */
export const upgradePlanning = ({ fleet, overview }: Services) => {
  const proxiesByNode = () => proxiesByNodeIn(overview);

  const finder = new DamageFinder(fleet);
  const damageIn = (...prefixes: string[]): Promise<Damage[]> =>
    finder.find('recent', ({ prefix }) => prefixes.includes(prefix));

  const chosenSites = async ({ form, images }: UpgradeScope): Promise<Site[]> => {
    const proxies = await proxiesByNode();
    // Without its settings, a node would be upgraded outside its window.
    const unsettled = new Set((await damageIn('node-settings/')).map(({ subject }) => subject?.name));
    return (await overview.nodes()).flatMap(({ view }) => {
      if (unsettled.has(view.name)) return [];
      const own = proxies.get(view.name) ?? [];
      return isChosen(form, view, own) ? siteOf(view, own, images) : [];
    });
  };

  const reasonToHalt = async (upgrade: string, images: Images): Promise<string | undefined> => {
    const halt = await fleet.halts.get(encodeURIComponent(upgrade));
    if (halt) return `The upgrade has halted at ${halt.node}.`;
    for (const role of imageRole.options)
      if (images[role] && (await fleet.images.find(role))?.reference !== images[role].reference)
        return `Another ${role} image has been pushed since.`;
    return undefined;
  };

  return {
    async planUpgrade(
      form: UpgradeForm,
    ): Promise<{ images: Images; behind: NodeName[]; warnings: string[] }> {
      const images: Images = {};
      for (const role of form.only ? [form.only] : imageRole.options) {
        const source = await fleet.images.find(role);
        if (source) images[role] = source;
      }
      if (!images.node && !images.proxy)
        throw new BeachheadError('NotFound', missingImage(form.only ?? 'node'));
      for (const name of form.nodes ?? []) await fleet.requireNode(name);
      const sites = await chosenSites({ form, images });
      const behind = nodesToUpgrade(form, sites);
      const others = images.proxy && form.all ? ((await proxiesByNode()).get(undefined)?.length ?? 0) : 0;
      return {
        images,
        behind,
        warnings: [
          ...(others > 0
            ? [`${countOf(others, 'proxy container')} with no node cannot be upgraded from here.`]
            : []),
          ...describeSkipped(await damageIn('nodes/', 'node-settings/', 'proxies/'), 'may be left out'),
        ],
      };
    },

    async chooseWave(
      input: UpgradeScope & { upgrade: string; tried: string[]; proved: boolean },
    ): Promise<Wave | { action: 'halt'; reason: string }> {
      const reason = await reasonToHalt(input.upgrade, input.images);
      if (reason !== undefined) return { action: 'halt', reason };
      const tried = new Set(input.tried);
      const spans = new Map<string, Span>();
      const now = Date.now();
      const spanOf = (window: string): Span => {
        const span = spans.get(window) ?? nextSpan(window, now);
        spans.set(window, span);
        return span;
      };
      const sites = (await chosenSites(input)).filter((site) => isBehind(site) && !tried.has(site.node));
      return nextWave(sites, input.form, { proved: input.proved, now, spanOf });
    },

    /** Returns a string with the reason instead, if the site's upgrade should not continue. */
    async readSite({
      node,
      images,
      upgrade,
    }: {
      node: NodeName;
      images: Images;
      upgrade: string;
    }): Promise<(Site & { span?: Span }) | string> {
      const [objection, record, settings] = await Promise.all([
        reasonToHalt(upgrade, images),
        fleet.nodes.read(node),
        fleet.nodeSettings.read(node),
      ]);
      if (objection !== undefined || !record) return objection ?? `${node} has been removed.`;
      // A failure would halt the upgrade of every other site.
      if (record instanceof Damage) return record.message;
      if (settings instanceof Damage) return settings.message;
      const site = siteOf(await overview.node(record), (await proxiesByNode()).get(node) ?? [], images);
      // Such a site is skipped before anything is restarted, and does not halt the upgrade of the others.
      const expired = await firstExpiryAmong(fleet, site.proxies);
      if (expired !== undefined) return expired;
      return { ...site, span: site.window === undefined ? undefined : nextSpan(site.window, Date.now()) };
    },

    async currentImages(): Promise<string[]> {
      return (await Promise.all(imageRole.options.map((role) => fleet.images.find(role)))).flatMap(
        (each) => each?.reference ?? [],
      );
    },

    haltUpgrade({ upgrade, node }: { upgrade: string; node: string }): Promise<void> {
      return fleet.halts.put(encodeURIComponent(upgrade), { format: 1, node });
    },
  } as const;
};
