/** From many FQDNs to their tarballs, beside as many RSA keys and as many empty workflows. */
import { randomUUID } from 'node:crypto';
import { newPrivateKey } from '../../../adapters/pki/keys';
import { say } from '../../../adapters/system/progress';
import type { ProxyResult } from '../../../model/views';
import { processorSecondsOf } from '../usage';
import { forEachOf, secondsFor, type Figure } from './figures';
import { OwnServer } from './own-server';

const WARM_UP = 32;
const FEW = 100;
const MANY = 1000;

export function measureTarballs(): Promise<Figure[]> {
  return OwnServer.during(async (server) => {
    const onboard = async (batch: string, index: number): Promise<void> => {
      const request = { fqdn: `p${index}.${batch}.example.com`, server: 'up.example.com' };
      const { tarballDigest } = await server.operate<ProxyResult>('/proxies', request);
      if (tarballDigest === undefined) throw new Error(`${request.fqdn} has no tarball.`);
    };
    const timeOf = (count: number, work: (index: number) => Promise<unknown>): Promise<number> =>
      secondsFor(() => forEachOf(count, work));
    const usage = (): Promise<number[]> => Promise.all(Object.values(server.pids).map(processorSecondsOf));

    await forEachOf(WARM_UP, (index) => onboard('warm', index));
    const few = await timeOf(FEW, (index) => onboard('few', index));
    say(`Onboarding ${MANY} proxies`);
    const before = await usage();
    const many = await timeOf(MANY, (index) => onboard('many', index));
    const used = (await usage()).map((seconds, index) => seconds - (before[index] ?? NaN));
    say('Measuring the baselines');
    // A repeat takes the lock, finds in one step that there is nothing to do, and ends. No operation can do less.
    const repeats = await timeOf(MANY, (index) => onboard('many', index));
    const keys = await timeOf(MANY, () => newPrivateKey());
    const workflows = await timeOf(MANY, () => server.execute('probe', randomUUID()));

    return [
      { what: `Seconds from ${MANY} FQDNs to their tarballs`, value: many },
      { what: '  for as many RSA keys', value: keys },
      { what: '  for as many empty workflows', value: workflows },
      { what: '  the first to those two together', value: many / (keys + workflows), target: ['below', 1.5] },
      { what: `  for each, to that among ${FEW}`, value: many / MANY / (few / FEW), target: ['below', 1.25] },
      ...Object.keys(server.pids).map((name, index) => ({
        what: `  of processor time in the ${name} process`,
        value: used[index] ?? NaN,
      })),
      { what: 'Seconds for the same requests again, which change nothing', value: repeats },
      { what: '  with the keys, to the same baseline', value: (repeats + keys) / (keys + workflows) },
    ];
  });
}
