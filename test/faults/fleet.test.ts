import { join } from 'node:path';
import { ensureImages } from '../../adapters/engine/image-build';
import { OPERATION_TYPES } from '../../model/operations/table';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { hostsFrom, hub, Lab, n1, sh } from '../support/lab';
import { restoreLab } from '../support/lost-server';
import { scratch } from '../support/shell';
import { runCommands } from './command-tour';
import { inviteHost } from './invitation-tour';
import { FQDN, proxyTour } from './proxy-tour';
import { ACTIVITIES, KUBEADM_WORKFLOWS, neverRun, OF_KUBEADM, Saboteur } from './saboteur';
import { isAsUndisturbed, UNDISTURBED } from './state';
import { swarmTour } from './swarm-tour';
import { moveAndDamageCluster, takeScheduledBackups } from './upkeep-tour';

describeWithLab(
  'with every activity failed before its effect and after it, and hung, the state is that of an undisturbed run',
  () => {
    const [lab, hosts, saboteur] = [Lab.with(5), hostsFrom(1).slice(0, 5), new Saboteur()];
    beforeAll(async () => UNDISTURBED || saboteur.takeOver(lab));
    afterAll(() => process.env.KEEP_LAB || saboteur.stop());
    const when = thread('when');

    when('nodes, proxies and clusters have been added, changed and recovered', async () => {
      const tours = await Promise.allSettled([proxyTour(lab), swarmTour(lab)]);
      expect(tours.flatMap(({ reason }) => reason?.stack ?? [])).toEqual([]);
      await isAsUndisturbed(lab, hosts, 'built');
    });

    when('a rotation has been called off, and another made', async () => {
      const { operation } = await lab.json('cert', 'rotate-ca', 'serving', '--no-wait');
      await lab.reaches(operation.id, { label: expect.stringMatching(/^Wait for approval/) });
      await lab.json('operation', 'cancel', operation.id);
      await lab.ended(operation.id);
      expect(await lab.json('cert', 'rotate-ca', 'fleet')).toMatchObject({ behind: { count: 0 } });
      await lab.serves(FQDN);
      await isAsUndisturbed(lab, hosts, 'rotated');
    });

    when('an upgrade has been made, and another has halted', async () => {
      const [built, folder] = [await ensureImages(), scratch()];
      const push = (role, instruction) =>
        sh(
          hub,
          `set -e; tag=localhost/beachhead-${role}:next; docker load -i ${built[role].archive}
        printf 'FROM ${built[role].tag}\\n${instruction}\\n' | docker build -q -t $tag -
        docker save $tag >${folder}/image.tar; beachhead image push ${folder}/image.tar`,
        );
      await push('node', 'ENV NEXT=1');
      expect((await lab.json('upgrade', 'n1', 'n2')).sites).toMatchObject([
        { state: 'upgraded' },
        { state: 'upgraded' },
      ]);
      await push('proxy', 'ENTRYPOINT ["false"]');
      expect(JSON.parse((await lab.cli(['upgrade', 'n1', '--json'])).stdout)).toMatchObject({
        state: 'halted',
      });
      await isAsUndisturbed(lab, hosts, 'upgraded');
    });

    when('a host has been replaced, and all has been removed', async () => {
      await lab.json('image', 'push', (await ensureImages()).proxy.archive);
      await lab.join(n1, 'n1', '--replace');
      await lab.serves(FQDN);
      await lab.cli(['doctor']);
      await lab.execute('collectGarbage', {});
      for (const fqdn of [FQDN, 'far.example.com']) await lab.json('proxy', 'remove', fqdn);
      await lab.json('cluster', 'remove', 'depot', '--destroy');
      for (const { name } of hosts) await lab.json('node', 'remove', name);
      await isAsUndisturbed(lab, hosts, 'removed');
    });

    when('a node and a proxy have been adopted after a restore', async () => {
      const backup = join(scratch(), 'backup');
      await lab.json('server', 'backup', backup, '--unencrypted');
      await lab.join(n1);
      await lab.json('proxy', 'add', FQDN, '--node', 'n1');
      // One step has too few attempts to meet all three faults at one time.
      for (let round = 0; round < 3; round++) {
        await restoreLab(lab, backup);
        await lab.json('server', 'resume');
        await eventually(() => lab.json('node', 'adopt', 'n1'));
        await eventually(() => lab.json('proxy', 'adopt', FQDN));
        await lab.serves(FQDN);
      }
      // The last step of an upgrade has met only two of the faults so far.
      await lab.execute('upgradeSite', { node: 'n1', images: {}, upgrade: 'none' });
    });

    when('commands have been run', () => runCommands(lab));

    when('a host has been invited and approved', () => inviteHost(lab));

    when('the server has been backed up on a schedule', () => takeScheduledBackups(lab));

    when('a swarm has moved, and has been removed with a damaged record', () => moveAndDamageCluster(lab));

    // An undisturbed run meets no fault, and loses its embedded Temporal's list of workflows at each restore.
    if (UNDISTURBED) return;
    when('no workflow or activity has been left out, but those of kubeadm', async () => {
      const types = OPERATION_TYPES.filter((type) => !KUBEADM_WORKFLOWS.includes(type));
      const spared = saboteur.spared(ACTIVITIES.filter((name) => !OF_KUBEADM.includes(name)));
      expect([...(await neverRun(lab, types)), ...spared]).toEqual([]);
    });
  },
);
