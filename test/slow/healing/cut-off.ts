import { eventually } from '../../support/conditions';
import { inspect, thingsOn, type Lab } from '../../support/lab';
import { PRUNE, type Site } from './site';

/** Every fault here happens while the site cannot reach the server. */
export function healsCutOff(lab: Lab, site: Site, step) {
  const { host, fqdn, container } = site;
  let renewed: string;

  step('loses nothing to a prune while it runs', async () => {
    await lab.join(host);
    const { fingerprint } = await site.add();
    const id = await site.id();
    // The container loads this certificate by itself, and the change after it leaves the container as it is.
    await lab.json('cert', 'renew', fqdn);
    await lab.json('proxy', 'set', fqdn);
    renewed = await site.fingerprint();
    expect(renewed).not.toBe(fingerprint);
    await host.cut();

    const things = await thingsOn(host);
    await site.engine(PRUNE);
    expect([await thingsOn(host), await site.id(), await site.download()]).toEqual([things, id, 'HIT']);
  });

  step('starts a stopped container, and resumes a paused one', async () => {
    const id = await site.id();
    for (const fault of ['stop', 'pause']) {
      await site.engine(`${fault} ${container}`);
      await site.isBack();
      await isSettled();
    }
    expect(await site.id()).toBe(id);
  });

  step(
    'restores a container that was stopped and pruned, with its cache and its renewed certificate',
    async () => {
      const things = await thingsOn(host);
      await site.engine('pause beachhead-node', `stop ${container}`, PRUNE);
      expect(await thingsOn(host, container)).toEqual([
        `volume ${container}_cache`,
        `volume ${container}_logs`,
      ]);
      await site.engine('unpause beachhead-node');
      await site.isBack();
      expect([await thingsOn(host), await site.fingerprint()]).toEqual([things, renewed]);
    },
  );

  step('restarts a proxy that runs and does not answer', async () => {
    await isSettled();
    const id = await site.id();
    await site.signal('STOP');
    await site.isBack();
    expect(await site.id()).toBe(id);
  });

  step('restores a deleted container after a power cut, before any check-in', async () => {
    await isSettled();
    await site.engine(
      'pause beachhead-node',
      `rm -f ${container}`,
      'volume prune -f',
      'unpause beachhead-node',
    );
    await host.reboot();
    await site.isBack();
    expect(await site.fingerprint()).toBe(renewed);
    expect((await inspect(host, site.holder)).State.Running).toBe(true);
  });

  step('reports each repair once the link is back', async () => {
    await host.heal();
    await eventually(async () =>
      expect(await site.repairs()).toEqual([
        'The container was stopped, so the node started it.',
        'The container was paused, so the node resumed it.',
        'The container was missing, so the node created it again.',
        expect.stringMatching(/^The container had not answered for \d+s, so the node restarted it\./),
        'The container was missing, so the node created it again.',
      ]),
    );
    await site.shows('ok');
  });

  /** A fault that comes before the node has seen its last repair work counts as that repair's failure. */
  function isSettled() {
    return eventually(async () => expect(await site.conditionOnHost()).toBe('serving'));
  }
}
