import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { clusterConfiguration } from '../../model/clusters/configuration';
import { BeachheadError } from '../../model/errors';
import { HOUR } from '../../model/values/quantities';
import { cluster, holding, member } from '../support/clusters';
import { stopEverything, TestServer } from '../support/server';
import { WorkingNode } from '../support/working-node';

const nodes: WorkingNode[] = [];
const changes: string[] = [];
let server: TestServer;

/** A manager without quorum, as a worker of release 1 would run it: it has no step that checks a restore. */
const stepsOf = (name: string, commit: number) => ({
  examineMember: () => ({
    ...holding(name),
    leaderlessFor: HOUR,
    addresses: ['192.0.2.1'],
    progress: { commit, term: 0, index: commit },
    archive: { name: 'state.tar.gz', digest: '0'.repeat(64), size: 1 },
  }),
  leaveCluster: () => void changes.push(`reset ${name}`),
  forceCluster: () => void changes.push(`force ${name}`),
});

beforeAll(async () => {
  server = await new TestServer().start();
  nodes.push(await WorkingNode.join(server, 'a', undefined, stepsOf('a', 9)));
  nodes.push(await WorkingNode.join(server, 'b', undefined, stepsOf('b', 8)));
  const kubeadm = [
    { apiVersion: 'kubeadm.k8s.io/v1beta4', kind: 'ClusterConfiguration', controlPlaneEndpoint: 'api.test' },
  ];
  const configuration = clusterConfiguration.parse({ kubeadm });
  const path = join(server.data, 'store', 'clusters', 'shop');
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(
    path,
    JSON.stringify(cluster([member('a'), member('b')], { driver: 'kubeadm', configuration })),
  );
});
afterAll(async () => {
  await Promise.all(nodes.map((node) => node.switchOff()));
  await stopEverything();
});

test.each([
  ['has a worker that is too old to check', {}, 'The image of a is too old for this'],
  [
    'cannot restore its snapshot',
    { checkRestore: () => Promise.reject(new BeachheadError('EngineRefused', 'No space left on device')) },
    'No space left on device',
  ],
])('a kubeadm recovery resets no manager when the survivor %s', async (_, steps, reason) => {
  const [a] = nodes;
  await a.switchOff();
  a.steps = { ...stepsOf('a', 9), ...steps };
  await a.switchOn();

  expect(await server.cli(['cluster', 'recover', 'shop', '--yes'])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(reason),
  });
  expect(changes).toEqual([]);
  expect(await server.json('cluster', 'list')).toMatchObject([{ generation: 1 }]);
});
