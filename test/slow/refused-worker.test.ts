import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { workerProcess } from '../../adapters/gateway/worker-process';
import { DIST } from '../../adapters/system/installation';
import { createLog } from '../../adapters/system/log';
import { NodeSession } from '../../workers/node/session';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { WorkingNode } from '../support/working-node';

const stop = new AbortController();

afterAll(() => {
  stop.abort();
  return stopEverything();
});

// This is slow because Temporal's SDK puts up with refusals for a minute.
test('a node that the server did not know for a while takes tasks again once it is known', async () => {
  const server = await new TestServer().start();
  const node = await WorkingNode.join(server, 'n1');
  await node.switchOff();
  const host = { hostname: 'n1', version: '1', engine: '1', containers: [], images: [] };
  const work = ({ identity }) => ({
    activities: { describeHost: () => host },
    startWorker: workerProcess(join(DIST, 'workers/poller.js')),
    checkIn: () => node.checkIn(identity.gateway),
  });
  const session = new NodeSession(node.volume, work, createLog('silent'));
  void session.run(stop.signal);
  await eventually(() => expect(session.working).toBe(true));

  const [record, aside] = [join(server.data, 'store/nodes/n1'), join(scratch(), 'n1')];
  renameSync(record, aside);
  await server.restart();
  await eventually(() => expect(session.working).toBe(false));
  renameSync(aside, record);
  await eventually(() => expect(session.working).toBe(true));

  // Several, since a failed worker that still polled would take some of them.
  for (let times = 0; times < 6; times++)
    expect(await server.execute('inspectNode', { name: 'n1' })).toMatchObject(host);
});
