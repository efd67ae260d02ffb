/** The first page of the systems list, beside listing the same keys of the store and no more. */
import type { SystemsPage } from '../../../model/fleet/systems';
import { median, secondsFor, type Figure } from './figures';
import { atEachSize } from './large-fleet';
import type { OwnServer } from './own-server';

const ROUNDS = 9;

interface Measured {
  seconds: number;
  figures: Figure[];
}

export async function measureListing(): Promise<Figure[]> {
  const results = await atEachSize(['proxy'], measure);
  const [small = NaN, large = NaN] = results.map(({ seconds }) => seconds);
  return [
    ...results.flatMap(({ figures }) => figures),
    { what: 'The long list to the short', value: large / small, target: ['below', 10] },
  ];
}

async function measure(server: OwnServer, size: number): Promise<Measured> {
  const list = async (): Promise<void> => {
    const { total } = await server.api.call<SystemsPage>('GET', '/systems');
    if (total !== size) throw new Error(`The list has ${total} of ${size} proxies.`);
  };
  const listKeys = (): Promise<unknown> =>
    Promise.all(['proxies/', 'certificates/presented/'].map((prefix) => server.fleet.store.list(prefix)));

  const cold = await secondsFor(list);
  await server.restart();
  const first = await secondsFor(list);
  const warm: number[] = [];
  const bare: number[] = [];
  const requests: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    const before = await server.storeRequests();
    warm.push(await secondsFor(list));
    requests.push((await server.storeRequests()) - before);
    bare.push(await secondsFor(listKeys));
  }
  return {
    seconds: median(warm),
    figures: [
      { what: `A list of ${size} proxies, seconds`, value: median(warm), target: ['below', 0.2] },
      { what: '  to listing the same keys', value: median(warm, bare) },
      { what: '  requests to the store', value: median(requests), target: ['below', size / 20] },
      { what: '  seconds for the first after a restart', value: first, target: ['below', 3] },
      { what: '  seconds when its records are new to the server', value: cold },
    ],
  };
}
