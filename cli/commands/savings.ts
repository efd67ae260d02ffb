import type { Command } from 'commander';
import { callApi } from '../../client/api';
import type { SavingsView } from '../../model/fleet/savings';
import { fields, print, size, table } from '../output';

export function addSavingsCommand(program: Command): void {
  program
    .command('savings')
    .description(
      "add up the bytes that the proxies' caches saved, in the last 30 days or any others of 13 months",
    )
    .option('--month <month>', 'a month such as 2026-03, or "last"')
    .option('--from <date>', 'the first day, such as 2026-03-01')
    .option('--to <date>', 'the last day (default: today)')
    .option('--selector <labels>', 'only the proxies with these labels, such as region=north')
    .option('--daily', 'list each day too')
    .action(async ({ daily, ...options }: Record<string, string>) => {
      const savings = await callApi<SavingsView>('GET', `/savings?${String(new URLSearchParams(options))}`);
      print(savings, () => (daily ? `${describeDays(savings)}\n\n` : '') + describeWhole(savings));
    });
}

function describeWhole({ from, to, servedBytes, fetchedBytes, savedBytes }: SavingsView): string {
  const share = servedBytes > 0 ? ` (${Math.round((100 * savedBytes) / servedBytes)}%)` : '';
  return fields({
    Days: `${from} to ${to}, in UTC`,
    Served: size(servedBytes),
    Fetched: size(fetchedBytes),
    Saved: `${size(savedBytes) ?? ''}${share}`,
  });
}

function describeDays({ days }: SavingsView): string {
  return table(
    ['DAY', 'SERVED', 'FETCHED', 'SAVED'],
    days.map((each) => [each.day, size(each.servedBytes), size(each.fetchedBytes), size(each.savedBytes)]),
  );
}
