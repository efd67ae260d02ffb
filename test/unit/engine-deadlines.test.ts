import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { EngineCalls } from '../../adapters/engine/calls';
import { dockerClient } from '../../adapters/engine/connect';
import { eventually } from '../support/conditions';
import { removeScratch, scratch } from '../support/shell';

// A server that holds requests stands in for the engine. test/slow/hung-engine.test.ts stops a real one.
const socketPath = join(scratch(), 'engine.sock');
const held = new Set();
let answered = /^$/;
const engine = createServer((request, response) => {
  if (answered.test(request.url)) response.end('{}');
  else held.add(response.on('close', () => held.delete(response)));
});
const calls = new EngineCalls(dockerClient({ socketPath }), socketPath, 100);
const version = (within?) => calls.make('give its version', (docker) => docker.version(), within);

beforeAll(() => once(engine.listen(socketPath), 'listening'));
afterAll(() => {
  engine.close().closeAllConnections();
  removeScratch();
});

test('a call to an engine that answers pings ends at its deadline, and its request is dropped', async () => {
  answered = /_ping/;
  await expect(version(1000)).rejects.toMatchObject({
    code: 'Unavailable',
    message: 'The engine did not give its version within 1s.',
  });
  await eventually(() => expect(held.size).toBe(0));
});

test('calls to an engine that answers nothing fail long before that, and work again when it does', async () => {
  answered = /^$/;
  await expect(version()).rejects.toMatchObject({ code: 'Unavailable', facts: { part: 'engine' } });

  const request = jest.fn();
  await expect(calls.make('do anything', request)).rejects.toMatchObject({ facts: { part: 'engine' } });
  expect(request).not.toHaveBeenCalled();

  answered = /./;
  for (const response of held) response.end('OK');
  expect(await eventually(version)).toEqual({});
});
