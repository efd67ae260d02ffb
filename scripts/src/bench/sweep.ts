/** A renewal sweep with nothing due, over a real S3 server, beside reading the same objects and no more. */

import { Client, Connection } from '@temporalio/client';
import { temporal } from '@temporalio/proto';
import { spawn, type ChildProcess } from 'node:child_process';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { DataDirectory } from '../../../adapters/data-directory';
import { Authority } from '../../../adapters/pki/authority';
import { keyDigest, publicKeyOf } from '../../../adapters/pki/keys';
import { freePort } from '../../../adapters/ports';
import { endOf, runProgram } from '../../../adapters/programs';
import type { Fleet } from '../../../adapters/store/fleet';
import { readWhole } from '../../../adapters/store/object-store';
import type { RenewalResult } from '../../../model/certificates';
import { identityUri } from '../../../model/identity';
import { CONTROL_QUEUE, type Fqdn } from '../../../model/names';
import { nodeRecord } from '../../../model/node';
import { parseInput } from '../../../model/parse';
import { settings } from '../../../model/settings';
import { openFleet } from '../../../workers/server/first-start';
import { say } from '../checkout';
import { configureGarage, createBucket } from '../garage';
import { startLocalServer } from '../local-server';
import { garageProgram, temporalProgram } from '../tools';
import { median, secondsFor, type Figure } from './figures';

const SIZES = [1000, 10_000] as const;
const ROUNDS = 3;
const AT_ONCE = 32;

interface Measured {
  seconds: number[];
  baseline: number[];
  events: number;
  bytes: number;
  children: number;
}

export async function measureSweep(): Promise<Figure[]> {
  const folder = await mkdtemp(join(tmpdir(), 'beachhead-bench-'));
  const undos: (() => unknown)[] = [() => rm(folder, { recursive: true, force: true })];
  const own = (child: ChildProcess): void => {
    undos.unshift(() => child.kill() && endOf(child));
  };
  try {
    const address = `127.0.0.1:${await freePort()}`;
    const garage = [
      await garageProgram(),
      '--config',
      await configureGarage(join(folder, 's3'), address, await freePort()),
    ];
    own(spawn(garage[0] ?? '', [...garage.slice(1), 'server'], { stdio: 'ignore' }));
    const s3 = await createBucket(join(folder, 's3'), `http://${address}`, (...words) =>
      runProgram([...garage, ...words]),
    );

    const data = new DataDirectory(join(folder, 'data'));
    const given = { s3, certificates: { every: '30d' } };
    await mkdir(data.path);
    await writeFile(data.file('settings.yaml'), stringify(given));
    const { info, child } = await startLocalServer(data.path, [], {
      BEACHHEAD_TEMPORAL_PROGRAM: await temporalProgram(),
    });
    own(child);
    const connection = await Connection.connect({ address: info.temporal });
    undos.unshift(() => connection.close());
    const client = new Client({ connection });

    const { fleet } = await openFleet(data, parseInput(settings, given));
    const addRecord = await recordMaker(fleet, client);
    const results: Measured[] = [];
    let count = 1;
    for (const size of SIZES) {
      say(`Writing ${size} records`);
      await inBatches(
        Array.from({ length: size - count }, () => count++),
        addRecord,
      );
      results.push(await measure(fleet, client, size));
    }
    return figuresOf(results);
  } finally {
    for (const undo of undos) await undo();
  }
}

/** Every other record is a node, and the rest copy a proxy with a wildcard certificate. Each has its own identity. */
async function recordMaker(fleet: Fleet, client: Client): Promise<(index: number) => Promise<void>> {
  const ca = (await fleet.authorities.read()).fleet;
  const own = await Authority.create('Own CA');
  const { certificate, key } = await new Authority(own.certificate, own.key).issueServer(['*.example.com']);
  await fleet.secrets.set('key', key);
  const request = {
    fqdn: 'p0.example.com',
    server: 'up.example.com',
    certificate: certificate + own.certificate,
    keySecret: 'key',
  };
  await client.workflow.execute('onboardProxy', {
    taskQueue: CONTROL_QUEUE,
    workflowId: 'first',
    args: [request],
  });
  const proxy = await fleet.requireOnboarded(request.fqdn);
  const { incarnation } = proxy.current;
  const publicKey = publicKeyOf(key);

  return async (index) => {
    const kind = index % 2 === 0 ? 'proxy' : 'node';
    const name = kind === 'node' ? `n${index}` : `p${index}.example.com`;
    const site = { kind, name, incarnation } as const;
    await fleet.identities[kind].begin(site, ca.issueIdentity(publicKey, name, identityUri(fleet.id, site)));
    if (kind === 'proxy') {
      await fleet.proxies.put(name, { ...proxy, fqdn: name as Fqdn });
      return fleet.presented.put(name, { format: 1, pem: certificate });
    }
    const identity = { incarnation, keyDigest: keyDigest(publicKey), invitation: incarnation };
    const joined = { operation: 'join', invitation: incarnation, request: { name }, state: 'done' };
    return fleet.nodes.put(name, nodeRecord.parse({ format: 1, name, identity, join: joined }));
  };
}

async function measure(fleet: Fleet, client: Client, size: number): Promise<Measured> {
  const measured: Measured = { seconds: [], baseline: [], events: 0, bytes: 0, children: 0 };
  const readAll = async (): Promise<void> => {
    for (const prefix of ['nodes/', 'proxies/', 'certificates/'])
      await inBatches(await fleet.store.list(prefix), (key) => readWhole(fleet.store, key));
  };
  // The first round warms the store and the server up.
  for (let round = 0; round <= ROUNDS; round++) {
    const workflowId = `sweep-${size}-${round}`;
    const seconds = await secondsFor(async () => {
      const { checked } = (await client.workflow.execute('renewCertificates', {
        taskQueue: CONTROL_QUEUE,
        workflowId,
      })) as RenewalResult;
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

async function inBatches<Item>(items: Item[], work: (item: Item) => Promise<unknown>): Promise<void> {
  for (let start = 0; start < items.length; start += AT_ONCE)
    await Promise.all(items.slice(start, start + AT_ONCE).map(work));
}
