import { statSync } from 'node:fs';
import { ensureImages } from '../../../adapters/engine/image-build';
import type { Host } from '../../../scripts/src/lab/host';
import { trafficOf } from '../../../scripts/src/lab/inspection';
import type { Lab } from '../../support/lab';

/** Adds a host's first proxy. The layers that its image shares with the worker's must not cross the link again. */
export async function addFirstProxy(lab: Lab, host: Host, ...flags: string[]) {
  const before = await trafficOf(host);
  const { status, stderr } = await lab.cli([
    'proxy',
    'add',
    `proxy.${host.fqdn}`,
    '--node',
    host.name,
    ...flags,
  ]);
  expect({ status, stderr }).toEqual({ status: 0, stderr: expect.not.stringMatching(/warning/i) });
  const received = (await trafficOf(host)).received - before.received;
  expect(received).toBeLessThan(statSync((await ensureImages()).proxy.archive).size / 3);
  await lab.serves(`proxy.${host.fqdn}`);
  return stderr;
}
