/** The first page of the systems list, beside listing the same keys of the store and no more. */
import type { SystemsPage } from '../../../model/systems';
import { median, secondsFor, type Figure } from './figures';
import { atEachSize, type LargeFleet } from './large-fleet';

const ROUNDS = 7;

export async function measureListing(): Promise<Figure[]> {
  return (await atEachSize(measure)).flat();
}

async function measure({ fleet, size, api, token }: LargeFleet): Promise<Figure[]> {
  const list = async (): Promise<void> => {
    const reply = await fetch(`${api}/api/v1/systems`, { headers: { authorization: `Bearer ${token}` } });
    const { total } = (await reply.json()) as SystemsPage;
    if (total !== size) throw new Error(`The list has ${total} of ${size} systems.`);
  };
  const cold = await secondsFor(list);
  const [warm, bare]: [number[], number[]] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    warm.push(await secondsFor(list));
    bare.push(
      await secondsFor(() =>
        Promise.all(['nodes/', 'proxies/', 'certificates/'].map((prefix) => fleet.store.list(prefix))),
      ),
    );
  }
  return [
    { what: `Systems list of ${size}, seconds`, value: median(warm) },
    { what: '  to listing the same keys', value: median(warm, bare) },
    { what: '  seconds when its records are new to the server', value: cold },
  ];
}
