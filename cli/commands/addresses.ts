import type { Command } from 'commander';
import { callApi } from '../../client/api';
import type { AddressesView } from '../../model/fleet/addresses';
import { problemsIn } from '../../model/sites/uplinks';
import { countOf } from '../../model/values/text';
import { print, table } from '../output';

const SITES_SHOWN = 10;

export function addAddressesCommand(program: Command): void {
  program
    .command('addresses')
    .description("list the gateway's present and former addresses, and the sites that still need each")
    .action(async () => {
      print(await callApi<AddressesView>('GET', '/addresses'), describeAddresses);
    });
}

function describeAddresses({ addresses, sites }: AddressesView): string {
  const rows = addresses.map(({ address, advertised, usedBy, neededBy }) => [
    address,
    advertised ? 'advertised' : 'former',
    usedBy,
    neededBy.length === 0 ? 'no site' : firstFew(neededBy, ', '),
  ]);
  const notes = sites.flatMap(({ site, uplink }) =>
    uplink
      ? problemsIn(uplink).map((problem) => `${site}: ${problem}`)
      : `${site} has not said which addresses it knows. If its image is old, upgrade it.`,
  );
  return `${table(['ADDRESS', 'STATE', 'SITES ON IT', 'NEEDED BY'], rows)}\n\n${firstFew(notes, '\n')}`.trimEnd();
}

function firstFew(items: string[], separator: string): string {
  const rest = items.length - SITES_SHOWN;
  return [...items.slice(0, SITES_SHOWN), ...(rest > 0 ? [`and ${countOf(rest, 'other')}`] : [])].join(
    separator,
  );
}
