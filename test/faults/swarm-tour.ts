import { ensureImages } from '../../adapters/engine/image-build';
import { eventually } from '../support/conditions';
import { hostsFrom, sh, type Lab } from '../support/lab';
import {
  configsOn,
  configurationFile,
  isHealthy,
  isLeaderlessLongEnough,
  isOneSwarm,
  listed,
  write,
} from '../support/swarm';

const [first, second, unmanaged] = hostsFrom(3);
const managers = [first, second];

export async function swarmTour(lab: Lab) {
  await form(lab);
  // The last write before a backup is the one that it could miss.
  await write(first, 'early');
  const backup = await lab.json('cluster', 'backup', 'shop');
  await write(first, 'since-the-backup');
  await recover(lab);
  await restore(lab, backup);
  await adopt(lab);
}

async function form(lab: Lab) {
  const configuration = configurationFile({ recoverAfter: '3s', backup: { every: 0 } });
  await lab.createCluster('shop', 'swarm', first.name, configuration);
  const early = await lab.invite(second.name, '--cluster', 'shop', '--role', 'manager');
  await sh(second, early.joinCommand);
  await lab.reaches(early.operation.id, { label: expect.stringMatching(/^Wait, because/) });
  await lab.join(first, first.name, '--cluster', 'shop');
  expect(await lab.ended(early.operation.id)).toMatchObject({ state: 'done' });
  await isOneSwarm(managers);
  expect(await lab.json('cluster', 'set', 'shop', '--new-root')).toMatchObject({ warnings: [] });
  expect(await lab.json('cluster', 'status', 'shop')).toMatchObject({ quorum: true });
  for (const type of ['settleMember', 'catchUpGeneration'])
    await lab.execute(type, { name: 'shop', node: first.name });
}

/** The managers lose each other and not the server, so one of them is taken out and brought back. */
async function recover(lab: Lab) {
  const rules = (verb) =>
    sh(
      first,
      `iptables ${verb} INPUT -s ${second.address} -j DROP; iptables ${verb} OUTPUT -d ${second.address} -j DROP`,
    );
  await rules('-I');
  await Promise.all(managers.map(isLeaderlessLongEnough));
  const { operation } = await lab.json('cluster', 'recover', 'shop', '--yes', '--no-wait');
  await lab.reaches(operation.id, { label: 'Prove a write' });
  await rules('-D');
  expect(await lab.ended(operation.id)).toMatchObject({ result: { generation: 2, warnings: [] } });
  await isOneSwarm(managers);
  expect(await configsOn(second)).toEqual(['early', 'since-the-backup']);
}

async function restore(lab: Lab, backup) {
  await Promise.all(managers.map((host) => sh(host, 'docker swarm leave --force')));
  expect(await lab.json('cluster', 'recover', 'shop', '--from-backup', backup.id, '--yes')).toMatchObject({
    generation: 3,
    warnings: [],
  });
  await isOneSwarm(managers);
  expect(await configsOn(second)).toEqual(['early']);
}

async function adopt(lab: Lab) {
  expect(await lab.json('cluster', 'remove', 'shop')).toMatchObject({ warnings: [] });
  await sh(unmanaged, `docker load -i ${(await ensureImages()).node.archive}`);
  await sh(unmanaged, (await sh(first, 'docker swarm join-token worker')).split('\n').at(-1));
  await lab.json('cluster', 'adopt', 'depot', '--node', first.name);
  await eventually(async () =>
    expect((await listed(lab, 'depot')).members.map(({ state }) => state)).toEqual(Array(3).fill('member')),
  );
  await lab.json('cluster', 'demote', 'depot', second.name);
  await lab.json('cluster', 'leave', 'depot', second.name);
  await isOneSwarm([first], [unmanaged]);
  await isHealthy(lab, 'depot');
}
