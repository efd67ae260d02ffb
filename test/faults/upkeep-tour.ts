import { appendFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { DIST } from '../../adapters/system/installation';
import { SERVER_DATA } from '../../scripts/src/lab/hub';
import { lease } from '../support/addresses';
import { saved } from '../support/certificates';
import { eventually } from '../support/conditions';
import { hub, n2, sh, type Lab } from '../support/lab';
import { scratch } from '../support/shell';
import { configsOn, configurationFile, isHealthy, write } from '../support/swarm';

/** Some of these steps have too few attempts to meet all three faults at one time. */
const ROUNDS = 2;

export async function takeScheduledBackups(lab: Lab) {
  const backup = {
    folder: scratch(),
    passphraseFile: saved('a long enough passphrase for the sweep'),
    keep: 1,
  };
  appendFileSync(join(SERVER_DATA, 'settings.yaml'), `backup: ${JSON.stringify(backup)}\n`);
  await sh(hub, 'kill $(cat /run/server.service)');
  await lab.lastOf('backUpServer');
  for (let round = 0; round < ROUNDS; round++)
    expect(await lab.json('server', 'backup-now')).toMatchObject({ warnings: [] });

  rmSync(backup.folder, { recursive: true });
  expect(await lab.cli(['server', 'backup-now'])).toMatchObject({ status: 1 });
  expect((await lab.cli(['status'])).stdout).toContain('Its scheduled backup failed');
}

export async function moveAndDamageCluster(lab: Lab) {
  await lab.createCluster(
    'kiosk',
    'swarm',
    n2.name,
    configurationFile({ recoverAfter: '3s', backup: { every: 0 } }),
  );
  await lab.join(n2, n2.name, '--cluster', 'kiosk');
  await write(n2, 'before');
  for (let round = 0; round < ROUNDS; round++) {
    await lease(n2, `10.77.0.${112 + round}`);
    await eventually(() => lab.json('cluster', 'recover', 'kiosk', '--dry-run'));
    await lab.json('cluster', 'recover', 'kiosk', '--yes');
    await isHealthy(lab, 'kiosk');
  }
  expect(await configsOn(n2)).toEqual(['before']);

  await hub.run([
    process.execPath,
    join(DIST, 'scripts/src/damage-object.js'),
    SERVER_DATA,
    'clusters/kiosk',
  ]);
  await lab.json('cluster', 'remove', 'kiosk');
  expect(await lab.json('cluster', 'list')).toEqual([]);
}
