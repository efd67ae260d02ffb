import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { Dealer, Publisher, Request, Router, Subscriber } from 'zeromq';
import { saltPrograms } from '../../scripts/src/tools';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, Lab, n1, n2, sh } from '../support/lab';
import { scratch } from '../support/shell';
import { daemonOn, wireFrom } from '../support/wires';

const FQDN = 'proxy.n1.lab.test';

// The master is on the hub, the proxy on n1, and the minions on n2.
describeWithLab('the Salt broker', () => {
  const lab = Lab.with(2);
  const linksToMaster = async (port: number) =>
    (await sh(n1, `ss -Htn state established dport = :${port}`)).split('\n').filter(Boolean);
  const problems = async () => (await lab.json('proxy', 'show', FQDN)).status.problems;

  beforeAll(async () => {
    await lab.join(n1);
    await lab.json('proxy', 'add', FQDN, '--node', 'n1');
    // Nothing can pass for working by going round the proxy.
    await sh(n2, `iptables -A OUTPUT -d ${hub.address} -p tcp -j REJECT`);
  });

  describe('between bare sockets', () => {
    const [sockets, relays] = [[], []];
    const kept = (socket) => sockets[sockets.push(socket) - 1];

    async function masterSocket(socket, port: number) {
      const path = join(scratch(), 'master');
      await kept(socket).bind(`ipc://${path}`);
      relays.push(daemonOn(hub, ['socat', `TCP-LISTEN:${port},fork,reuseaddr`, `UNIX-CONNECT:${path}`]));
      return socket;
    }

    afterEach(() => {
      for (const socket of sockets.splice(0)) socket.close();
      for (const relay of relays.splice(0)) relay.kill();
    });

    test('a publication crosses the link once, however many minions listen', async () => {
      const master = await masterSocket(new Publisher({ linger: 0 }), 4505);
      await masterSocket(new Router({ linger: 0 }), 4506);
      const wire = await wireFrom(n2, `${FQDN}:4505`);
      const heard = Array.from({ length: 25 }, () => {
        const [minion, lengths] = [kept(new Subscriber({ linger: 0 })), new Set()];
        minion.subscribe();
        minion.connect(`ipc://${wire}`);
        void (async () => {
          for await (const [message] of minion) lengths.add(message.length);
        })();
        return lengths;
      });
      const allHear = (length: number) => expect(heard.filter((each) => each.has(length))).toHaveLength(25);
      await eventually(() => master.send('?').then(() => allHear(1)));

      await master.send(Buffer.alloc(1_000_000));
      await eventually(() => allHear(1_000_000));
      const received = [
        ...(await sh(n1, 'ss -Htni state established dport = :4505')).matchAll(/bytes_received:(\d+)/g),
      ];
      expect(received.map(([, bytes]) => Math.round(Number(bytes) / 1e6))).toEqual([1]);
      expect(await lab.json('proxy', 'clients', FQDN)).toMatchObject([{ address: n2.address, salt: true }]);
    });

    test('each minion gets its own reply, over IPv6 too, though the master answers out of order', async () => {
      const master = await masterSocket(new Router({ linger: 0 }), 4506);
      await eventually(async () => expect(await problems()).toEqual([]));
      const wire = await wireFrom(n2, `[${n1.address6}]:4506`);
      const names = Array.from({ length: 20 }, (_, index) => `minion ${index}`);
      const replies = names.map(async (name) => {
        const minion = kept(new Request({ linger: 0 }));
        minion.connect(`ipc://${wire}`);
        await minion.send(name);
        return String(await minion.receive());
      });
      const requests = [];
      while (requests.length < names.length) requests.unshift(await master.receive());
      for (const request of requests) await master.send(request);
      expect(await Promise.all(replies)).toEqual(names);
    });

    test.each(['stopped', 'cut off'])(
      'a master that was %s gets none of the requests that were made meanwhile',
      async (outage) => {
        const minion = kept(new Dealer({ linger: 0 }));
        minion.connect(`ipc://${await wireFrom(n2, `${FQDN}:4506`)}`);
        const got = new Set<string>();
        const startMaster = async () => {
          const master = await masterSocket(new Router({ linger: 0 }), 4506);
          void (async () => {
            for await (const frames of master) got.add(String(frames.at(-1)));
          })();
        };
        const arrives = (text: string) =>
          eventually(() => minion.send(text).then(() => expect(got).toContain(text)));
        const firewall = (action: string) => sh(hub, `iptables ${action} INPUT -p tcp --dport 4506 -j DROP`);
        const flood = async () => {
          for (let count = 0; count < 300; count++) await minion.send('stale');
        };

        if (outage === 'cut off') {
          await startMaster();
          await arrives('before');
          await firewall('-A');
          await flood();
        }
        const away = async () =>
          expect(await problems()).toEqual([expect.stringContaining('no master answers')]);
        await eventually(away);
        await flood();
        await away();
        await (outage === 'cut off' ? firewall('-D') : startMaster());
        await arrives('after');
        expect(got).not.toContain('stale');
      },
    );
  });

  // On a new machine this takes minutes, which are no part of any test.
  beforeAll(saltPrograms, 20 * 60_000);

  test('a real minion answers test.ping through it, and again after the master restarts', async () => {
    const bin = await saltPrograms();
    const configure = (role: string, settings: object) => {
      const folder = scratch();
      writeFileSync(
        join(folder, role),
        stringify({ root_dir: folder, user: 'root', enable_fqdns_grains: false, ...settings }),
      );
      return folder;
    };
    const master = configure('master', { auto_accept: true, worker_threads: 3 });
    const minion = configure('minion', {
      id: 'till',
      master: FQDN,
      acceptance_wait_time: 2,
      random_reauth_delay: 1,
      auth_timeout: 5,
      master_tries: -1,
    });
    const startMaster = () => daemonOn(hub, [join(bin, 'salt-master'), '-c', master]);
    const answers = () =>
      eventually(async () =>
        expect(JSON.parse(await sh(hub, `${bin}/salt -c ${master} --out json till test.ping`))).toEqual({
          till: true,
        }),
      );

    const first = startMaster();
    daemonOn(n2, [join(bin, 'salt-minion'), '-c', minion]);
    await answers();
    expect(await problems()).toEqual([]);

    first.kill();
    await once(first, 'exit');
    await eventually(async () => expect(await linksToMaster(4505)).toEqual([]));
    startMaster();
    await answers();
  });
});
