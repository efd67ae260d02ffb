import { fingerprintOf } from '../../adapters/pki/certificates';
import { certificate } from '../support/certificates';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { inspect, Lab, n1, n2, n3, n4, sh, thingsOn } from '../support/lab';
import { configurationFile, workerImage } from '../support/swarm';
import { healsCutOff } from './healing/cut-off';
import { PRUNE, Site } from './healing/site';

/** "docker restart" would let a paused worker run on for a moment. */
const KILL_AND_START_WORKER = ['kill beachhead-node', 'start beachhead-node'];

describeWithLab('healing', () => {
  const lab = Lab.with(4, {}, { kinds: { n2: 'podman' } });

  healsCutOff(lab, new Site(lab, n1), thread('a Docker host that is cut off'));
  healsCutOff(lab, new Site(lab, n2), thread('a Podman host that is cut off'));
  tellsTheServer(lab, new Site(lab, n3), thread('a connected node'));
  keepsWhatItFinds(lab, new Site(lab, n4), thread('a manager'));
});

function tellsTheServer(lab: Lab, site: Site, step) {
  const { host, fqdn, container, holder } = site;
  const signalEngine = (signal) => sh(host, `kill -${signal} $(cat /run/docker.pid)`);
  const node = async () => (await lab.http('GET', '/nodes')).body.find(({ name }) => name === host.name);

  step('says that its engine is frozen, and goes on reporting its proxy', async () => {
    await lab.join(host);
    await site.add();
    await site.shows('ok');
    const { Pid } = (await inspect(host, container)).State;

    await signalEngine('STOP');
    await eventually(async () =>
      expect(await node()).toMatchObject({
        health: 'down',
        healthReason: expect.stringContaining('engine hangs'),
      }),
    );
    await site.shows('ok');
    await site.signal('STOP', Pid);
    await site.shows('down', 'does not answer');

    await Promise.all([site.signal('CONT', Pid), signalEngine('CONT')]);
    await site.shows('ok');
    await eventually(async () => expect(await node()).toMatchObject({ health: 'ok' }));
  });

  step('leaves a port to the program that has taken it, says so, and starts when it is free', async () => {
    await site.engine('pause beachhead-node', `stop ${container}`);
    const pid = await sh(host, 'socat TCP-LISTEN:443,fork,reuseaddr EXEC:true >/dev/null 2>&1 & echo $!');
    await eventually(() => sh(host, 'ss -ltn | grep :443'));
    await site.engine('unpause beachhead-node');
    await site.shows('down', 'Port 443 is in use by another program');
    await sh(host, `kill ${pid}`);
    await site.isBack();
    await site.shows('ok');
  });

  step('ends a crash loop by writing the damaged configuration again', async () => {
    const folder = (await inspect(host, container)).Mounts.find(({ Name }) => /_config-/.test(Name)).Source;
    await sh(host, `rm ${folder}/config.yaml`);
    await site.engine(`restart ${container}`);
    await site.isBack();
    await eventually(async () =>
      expect((await site.repairs()).at(-1)).toMatch(
        /kept stopping, so the node created it again.*no config.yaml/,
      ),
    );
    await site.shows('ok');
  });

  step('restores a proxy whose image has lost its name', async () => {
    const { image } = await lab.recordOf(fqdn);
    await site.engine(
      'pause beachhead-node',
      `rm -f ${container}`,
      `rmi -f ${image}`,
      PRUNE,
      'unpause beachhead-node',
    );
    await site.isBack();
    await site.shows('ok');
    expect(await site.workerLog()).not.toContain('The image was gone');
  });

  step('fetches the image again when nothing of the proxy is left on the engine', async () => {
    await site.engine('pause beachhead-node', `rm -f ${container} ${holder}`, PRUNE);
    expect(await thingsOn(host, fqdn)).toEqual([]);
    await site.engine('unpause beachhead-node');
    await site.shows('down', 'Its container is gone.');
    expect(await eventually(() => site.download())).toBe('MISS');
    await site.shows('ok');
    expect(await site.repairs()).toContain('The image was gone, so the node fetched it again.');
  });

  step('forgets a proxy that was removed while the node was off and its container was gone', async () => {
    await site.engine('stop beachhead-node', `rm -f ${container} ${holder}`);
    await sh(host, `docker volume rm $(docker volume ls -q -f name=${container})`);
    await lab.json('proxy', 'remove', fqdn);
    await site.engine('start beachhead-node');
    await eventually(async () => expect(await site.workerLog()).toContain(`Removed ${fqdn}`));
    expect([await thingsOn(host, fqdn), await site.kept('proxies')]).toEqual([[], '']);
  });
}

function keepsWhatItFinds(lab: Lab, site: Site, step) {
  const { host, fqdn, container, holder } = site;
  const ROLE_CONTAINERS = ['beachhead-controller', 'beachhead-role-idle'];
  let placed;

  step('takes into its care what an older worker started, with a certificate placed by hand', async () => {
    const idle = { image: await workerImage(lab), command: ['run'], environment: { NOTE: 'kept' } };
    const file = configurationFile({ backup: { every: 0 }, managers: { containers: { idle } } });
    await lab.createCluster('shop', 'swarm', host.name, file);
    await lab.join(host, host.name, '--cluster', 'shop');
    const { nextSteps } = await site.add('--tls', 'own');

    // An older worker leaves neither these files nor a holder.
    const volume = await site.engine("volume inspect -f '{{.Mountpoint}}' beachhead-certificates");
    await site.engine('pause beachhead-node', `rm -f ${holder}`);
    await sh(host, `rm -r ${volume}/proxies ${volume}/cluster/containers`);
    await site.engine(...KILL_AND_START_WORKER);
    await eventually(async () => expect((await inspect(host, holder)).State.Running).toBe(true));

    placed = certificate(`/CN=${fqdn}`, { names: [fqdn] });
    const [, folder] = /are in (\S+) on /.exec(nextSteps[0]);
    await sh(host, `cp ${placed.keyFile} ${folder}/server.key; cp ${placed.crt} ${folder}/server.crt`);
    await eventually(() => sh(host, `grep -q server.crt ${volume}/proxies/${fqdn}`));

    await site.engine(`rm -f ${container} ${ROLE_CONTAINERS.join(' ')}`, PRUNE);
    await site.isBack();
    expect(await site.fingerprint()).toBe(fingerprintOf(placed.certificate));
    await eventually(async () =>
      expect((await site.repairs(host.name)).sort()).toEqual(
        ROLE_CONTAINERS.map((name) => `The container ${name} was missing, so the node created it again.`),
      ),
    );
    expect((await inspect(host, 'beachhead-role-idle')).Config.Env).toContain('NOTE=kept');
    await eventually(() => sh(host, 'ss -ltn | grep :2376'));
  });

  step('does not restore a container that its role has lost', async () => {
    await lab.json('cluster', 'set', 'shop', '--config', configurationFile({ backup: { every: 0 } }));
    expect([await thingsOn(host, 'role-idle'), await site.kept('cluster/containers')]).toEqual([
      [],
      'beachhead-controller',
    ]);
  });

  step('puts the old container back after an interrupted change, which then ends well', async () => {
    const id = await site.id();
    const interruption = sh(
      host,
      `until docker container inspect ${container}_previous >/dev/null 2>&1; do :; done; docker pause beachhead-node`,
    );
    const { operation } = await lab.json('proxy', 'set', fqdn, '--max-cache', '100', '--no-wait');
    await interruption;
    await host.cut();
    await site.engine(`stop ${container}_previous`, `rm -f ${container}`, ...KILL_AND_START_WORKER);
    await site.isBack();
    await eventually(async () => expect(await site.id()).toBe(id));

    // The new revision's volume is not in use, so this takes it.
    await site.engine(PRUNE);
    await host.heal();
    expect(await lab.ended(operation.id)).toMatchObject({ state: 'done' });
    expect(await site.id()).not.toBe(id);
    expect([await site.download(), await site.fingerprint()]).toEqual([
      'HIT',
      fingerprintOf(placed.certificate),
    ]);
  });
}
