/** What a fleet file lists. A field that is left out stays as it is, and null takes a setting away. */
import { z } from 'zod';
import { configurationFile } from '../cluster/configuration';
import { memberSettings } from '../cluster/record';
import { creationRequest } from '../cluster/requests';
import { clusterName } from '../names';
import { nodeChange } from '../node';
import { proxyRequest } from '../proxy';
import { flag } from '../quantities';

const clusterEntry = creationRequest.extend({ configuration: configurationFile.optional() });

const nodeEntry = nodeChange.extend({
  cluster: clusterName.optional(),
  ...memberSettings.omit({ leaveOtherCluster: true }).shape,
  drain: flag.optional(),
});

const proxyEntry = proxyRequest.extend({
  ourCa: flag.optional(),
  salt: flag.optional(),
  tftp: flag.optional(),
  uyuni: flag.optional(),
});

export const ENTRIES = { clusters: clusterEntry, nodes: nodeEntry, proxies: proxyEntry };

export type Section = keyof typeof ENTRIES;
export const SECTIONS = Object.keys(ENTRIES) as Section[];

export type Entry<Of extends Section> = z.output<(typeof ENTRIES)[Of]>;

/** Says on which line of the file a field stands, or else its entry. */
export type Locator = (path: PropertyKey[]) => number;

/** A section that is absent is none of the file's business, even with `prune`. */
export type FleetFile = { [Of in Section]?: { entry: Entry<Of>; lineOf: Locator }[] };

export interface Finding {
  line: number;
  message: string;
}

export function nameOf(entry: Entry<Section>): string {
  return 'fqdn' in entry ? entry.fqdn : entry.name;
}

export function fleetFileSchema(): object {
  const sections = Object.fromEntries(
    SECTIONS.map((section) => [section, z.array(ENTRIES[section]).optional()]),
  );
  return z.toJSONSchema(z.strictObject(sections).meta({ title: 'Beachhead fleet file' }), {
    io: 'input',
    target: 'draft-7',
  });
}
