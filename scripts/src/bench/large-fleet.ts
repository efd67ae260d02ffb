/** A real server over a real S3, whose store grows to thousands of records. */
import { Client, Connection } from '@temporalio/client';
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
import { inBatches } from '../../../adapters/store/collection';
import type { Fleet } from '../../../adapters/store/fleet';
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

export const SIZES = [1000, 10_000] as const;

export interface LargeFleet {
  fleet: Fleet;
  client: Client;
  size: number;
  api: string;
  token: string;
}

export async function atEachSize<Result>(measure: (large: LargeFleet) => Promise<Result>): Promise<Result[]> {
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
    const results: Result[] = [];
    let count = 1;
    for (const size of SIZES) {
      say(`Writing ${size} records`);
      await inBatches(
        Array.from({ length: size - count }, () => count++),
        addRecord,
      );
      results.push(
        await measure({
          fleet,
          client,
          size,
          api: info.api,
          token: (await data.readSecret('api-token')) ?? '',
        }),
      );
    }
    return results;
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
