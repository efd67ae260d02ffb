import { join } from 'node:path';
import { describeWithLab, eventually } from '../support/conditions';
import { inspect, Lab, n1, n2, n3, n4, sh, thingsOn } from '../support/lab';
import { restoreLab } from '../support/lost-server';
import { scratch } from '../support/shell';

const [MOVED, ADDED] = ['moved.n2.lab.test', 'added.n4.lab.test'];

// One story: each test goes on from the state that the last one left.
describeWithLab('a server that is restored under real sites', () => {
  const lab = Lab.with(4);
  let before;

  const containers = () =>
    Promise.all(
      [inspect(n2, `beachhead-proxy-${MOVED}`), inspect(n4, `beachhead-proxy-${ADDED}`)].map(
        async (found) => {
          const { Id, State } = await found;
          return [Id, State.StartedAt, State.Running];
        },
      ),
    );
  const unknown = async () => (await lab.http('GET', '/unknown')).body.map(({ command }) => command).sort();
  const statusWith = async (token: string) => {
    const headers = { authorization: `Bearer ${token}`, connection: 'close' };
    return (await fetch(`${lab.apiUrl}/api/v1/nodes`, { headers })).status;
  };

  test('learns from them what was revoked since its backup, and ends its hold by itself', async () => {
    await Promise.all([n1, n2, n3].map((host) => lab.join(host)));
    await lab.json('proxy', 'add', MOVED, '--node', 'n1');
    const [stays, leaves] = [await lab.json('token', 'create', 'a'), await lab.json('token', 'create', 'b')];
    const backup = join(scratch(), 'backup');
    await lab.json('server', 'backup', backup, '--unencrypted');

    await lab.json('cert', 'revoke', 'n3');
    await lab.json('token', 'revoke', 'b');
    await lab.json('proxy', 'set', MOVED, '--node', 'n2');
    await lab.join(n4);
    await lab.json('proxy', 'add', ADDED, '--node', 'n4', '--label', 'tier=new');
    before = await containers();

    await restoreLab(lab, backup);
    await eventually(async () => expect(await statusWith(stays.token)).toBe(200));
    expect(await statusWith(leaves.token)).toBe(401);
    expect(await lab.json('node', 'list')).toMatchObject([{}, {}, { name: 'n3', state: 'revoked' }]);
  }, 900_000);

  test('adopts what was added and moved, and restarts nothing', async () => {
    await eventually(async () =>
      expect(await unknown()).toEqual(
        expect.arrayContaining(['beachhead node adopt n4', `beachhead proxy adopt ${MOVED}`]),
      ),
    );
    expect(await lab.json('proxy', 'list')).toMatchObject([{ fqdn: MOVED, state: 'pending' }]);
    await lab.json('node', 'adopt', 'n4');
    await lab.json('proxy', 'adopt', MOVED);
    await eventually(async () => expect(await unknown()).toEqual([`beachhead proxy adopt ${ADDED}`]));
    expect(await lab.json('proxy', 'adopt', ADDED)).toMatchObject({ labels: { tier: 'new' } });

    for (const fqdn of [MOVED, ADDED]) await lab.serves(fqdn);
    expect(await containers()).toEqual(before);
    expect(await lab.json('doctor')).toContainEqual(
      expect.objectContaining({ check: 'records', state: 'ok' }),
    );
  }, 600_000);

  test('manages an adopted proxy like any other', async () => {
    await lab.json('proxy', 'set', ADDED, '--cname', 'other.n4.lab.test');
    await lab.serves('other.n4.lab.test');
    await lab.json('proxy', 'remove', ADDED);
    expect(await thingsOn(n4, ADDED)).toEqual([]);
  });

  test('removes a member of a swarm by shutting it out, and the member then leaves by itself', async () => {
    await lab.json('cluster', 'create', 'shop', '--driver', 'swarm', '--init-node', 'n1');
    for (const name of ['n1', 'n2', 'n4'])
      await lab.json('cluster', 'join', 'shop', name, '--role', 'manager');
    await lab.json('node', 'remove', 'n4');
    await eventually(async () => {
      expect(await sh(n4, "docker info -f '{{.Swarm.LocalNodeState}}'")).toBe('inactive');
      expect(await sh(n1, "docker node ls --format '{{.Hostname}}'")).toBe('n1\nn2');
    });
  }, 600_000);
});
