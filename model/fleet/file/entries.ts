/** What a fleet file lists. A field that is left out stays as it is, and null takes a setting away. */
import { z } from 'zod';
import { configurationFile } from '../../clusters/configuration';
import { memberSettings } from '../../clusters/record';
import { creationRequest } from '../../clusters/requests';
import { nodeChange } from '../../nodes/record';
import { proxyRequest } from '../../proxies/record';
import { isSwitch, shapeOfSettings } from '../../proxies/setting-schemas';
import { clusterName } from '../../values/names';
import { flag } from '../../values/quantities';

const clusterEntry = creationRequest.extend({ configuration: configurationFile.optional() });

const nodeEntry = nodeChange.extend({
  cluster: clusterName.optional(),
  ...memberSettings.omit({ leaveOtherCluster: true }).shape,
  drain: flag.optional(),
});

/** A file may say "yes" where JSON says true. */
const proxyEntry = proxyRequest.extend(
  shapeOfSettings((setting) => (isSwitch(setting) ? flag.optional().describe(setting.help) : undefined)),
) as typeof proxyRequest;

export const ENTRIES = { clusters: clusterEntry, nodes: nodeEntry, proxies: proxyEntry };

export type Section = keyof typeof ENTRIES;
export const SECTIONS = Object.keys(ENTRIES) as Section[];

export type Entry<Of extends Section> = z.output<(typeof ENTRIES)[Of]>;

/** An entry's first line in the file, and the line of each field that it has. */
export interface Place {
  line: number;
  lines: Map<string, number>;
}

export function lineOf({ line, lines }: Place, field: PropertyKey | undefined): number {
  return lines.get(String(field)) ?? line;
}

export type Placed<Of extends Section> = Place & { entry: Entry<Of> };

/** A section that the file leaves out is not managed by it: not even `prune` removes anything of that kind. */
export type FleetFile = { [Of in Section]?: Placed<Of>[] };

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
