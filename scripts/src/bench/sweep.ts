/** A renewal sweep with nothing due, beside reading the same objects and no more. */
import { temporal } from '@temporalio/proto';
import { mapConcurrently } from '../../../adapters/store/collection';
import { readWhole } from '../../../adapters/store/object-store';
import type { ResultOf } from '../../../model/operations/table';
import { median, secondsFor, type Figure } from './figures';
import { atEachSize, SIZES } from './large-fleet';
import type { OwnServer } from './own-server';

const ROUNDS = 3;

interface Measured {
  seconds: number[];
  baseline: number[];
  events: number;
  bytes: number;
  children: number;
}

export async function measureSweep(): Promise<Figure[]> {
  return figuresOf(await atEachSize(['proxy', 'node'], measure));
}

async function measure(server: OwnServer, size: number): Promise<Measured> {
  const { fleet, client } = server;
  const measured: Measured = { seconds: [], baseline: [], events: 0, bytes: 0, children: 0 };
  const readAll = async (): Promise<void> => {
    for (const prefix of ['nodes/', 'proxies/', 'certificates/'])
      await mapConcurrently(await fleet.store.list(prefix), (key) => readWhole(fleet.store, key));
  };
  // The first round warms the store and the server up.
  for (let round = 0; round <= ROUNDS; round++) {
    const workflowId = `sweep-${size}-${round}`;
    const seconds = await secondsFor(async () => {
      const { checked } = await server.execute<ResultOf<'renewCertificates'>>(
        'renewCertificates',
        workflowId,
      );
      if (checked < size) throw new Error(`The sweep saw ${checked} certificates in ${size} records.`);
    });
    if (round === 0) continue;
    measured.seconds.push(seconds);
    measured.baseline.push(await secondsFor(readAll));
    const history = await client.workflow.getHandle(workflowId).fetchHistory();
    measured.events = history.events?.length ?? NaN;
    measured.bytes = temporal.api.history.v1.History.encode(history).finish().length;
    measured.children +=
      history.events?.filter((event) => event.startChildWorkflowExecutionInitiatedEventAttributes).length ??
      NaN;
  }
  return measured;
}

function figuresOf(results: Measured[]): Figure[] {
  const [small = NaN, large = NaN] = results.map(
    ({ seconds }, index) => median(seconds) / (SIZES[index] ?? NaN),
  );
  return [
    ...results.flatMap(({ seconds, baseline, events, bytes, children }, index): Figure[] => [
      { what: `Sweep of ${String(SIZES[index])} records, seconds`, value: median(seconds) },
      { what: '  to reading the same objects', value: median(seconds, baseline) },
      { what: '  child workflows', value: children, target: ['below', 1] },
      { what: '  events in its history', value: events, target: ['below', 20] },
      { what: '  bytes in its history', value: bytes, target: ['below', 10_000] },
    ]),
    {
      what: 'Time for each record, the large sweep to the small',
      value: large / small,
      target: ['below', 1.25],
    },
  ];
}
