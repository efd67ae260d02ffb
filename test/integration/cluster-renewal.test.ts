import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DAY } from '../../model/values/quantities';
import { cluster, INCARNATION, leading, member } from '../support/clusters';
import { stopEverything, TestServer } from '../support/server';
import { postAs } from '../support/site';
import { WorkingNode } from '../support/working-node';

const nodes: WorkingNode[] = [];
afterAll(async () => {
  await Promise.all(nodes.map((node) => node.switchOff()));
  await stopEverything();
});

// kubeadm's certificates last a year, so these managers only say that theirs are old. The lab renews real ones on request.
test("the sweep renews kubeadm's certificates where they are due, one manager at a time", async () => {
  const server = await new TestServer({ certificates: { every: '30d' } }).start();
  const [ages, events] = [{ a: 300, b: 10, c: 300 }, []];
  const store = (key, record) => {
    mkdirSync(join(server.data, 'store', key, '..'), { recursive: true });
    writeFileSync(join(server.data, 'store', key), JSON.stringify(record));
  };
  store(
    'clusters/shop',
    cluster(
      Object.keys(ages).map((name) => member(name)),
      { driver: 'kubeadm' },
    ),
  );

  for (const [name, age] of Object.entries(ages)) {
    const certificate = {
      fingerprint: name.repeat(64),
      serial: '1',
      subject: name,
      issuer: 'ca',
      notBefore: Date.now() - age * DAY,
      notAfter: Date.now() + (365 - age) * DAY,
    };
    const report = { ...leading(name, { a: 'leader', b: 'reachable', c: 'reachable' }), certificate };
    const steps = {
      observeCluster: () => (events.push('look'), report),
      renewControlPlane: () => void events.push(name),
    };
    nodes.push(await WorkingNode.join(server, name, undefined, steps));
    store(`memberships/${name}`, { format: 1, cluster: 'shop' });
    const order = {
      cluster: 'shop',
      driver: 'kubeadm',
      incarnation: INCARNATION,
      enrolledAt: 1,
      generation: 1,
    };
    await postAs(await nodes.at(-1).held(), '/v1/cluster/check-in', { order, report });
  }

  expect(await server.certificateStatus('cluster', 'shop')).toMatchObject({ state: 'due' });
  expect(await server.json('cert', 'renew')).toMatchObject({ due: 1, outcomes: [] });
  expect(events.join(' ')).toMatch(/^(look )+a (look )+c$/);
});
