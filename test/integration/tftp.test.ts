import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from 'undici';
import { MAX_BYTES } from '../../model/limits';
import { branch, grubMenu, pxelinuxMenu } from '../support/boot-menus';
import { describeWithLab, eventually } from '../support/conditions';
import { LocalCache } from '../support/local-cache';
import { digest, publishLists } from '../support/parent';
import { outcomeOf, removeScratch, scratch, succeeded } from '../support/shell';

const [FQDN, SERVER] = ['proxy.test', 'uyuni.test'];
const OWN_FILE = 'pxelinux.cfg/01-52-54-00-12-34-56';
const MiB = 1024 * 1024;

afterAll(removeScratch);

describeWithLab('boot files from the parent', () => {
  const redirection = { fqdn: FQDN, from: [SERVER], parentPort: 443, ports: { http: 80, https: 443 } };
  const cache = LocalCache.forTests({ tftp: { redirection } });
  const { parent } = cache;

  const curl = (name: string, ...flags: string[]) =>
    outcomeOf(['curl', '-sS', '--path-as-is', ...flags, `tftp://127.0.0.1:${cache.port}/${name}`]);
  const text = async (name: string) => succeeded(await curl(name));
  /** Runs a client that saves a file, and gives that with what the client printed. */
  async function saved(command: (file: string) => string[]) {
    const file = join(scratch(), 'file');
    const outcome = await outcomeOf(command(file));
    return { said: succeeded(outcome) + outcome.stderr, bytes: readFileSync(file) };
  }
  const hpa = (name: string, mode = 'binary', host = '127.0.0.1') =>
    saved((file) => ['tftp', '-l', '-m', mode, host, String(cache.port), '-c', 'get', name, file]);

  /** For what no real client does on request. It sees the packets one by one, with their senders. */
  function bareClient(host = '127.0.0.1') {
    const socket = createSocket('udp4').unref();
    const packets = [];
    socket.on('message', (bytes, from) =>
      packets.push({ opcode: bytes[1], number: bytes.readUInt16BE(2), bytes, from }),
    );
    const send = (bytes: Buffer) => socket.send(bytes, cache.port, host);
    return {
      packets,
      send,
      ask: (name: string, ...options: string[]) =>
        send(Buffer.from(`\0\x01${[name, 'octet', ...options].join('\0')}\0`)),
      acknowledge: (block: number) => send(Buffer.of(0, 4, 0, block)),
      async until(wanted: (packet) => boolean) {
        while (!packets.some(wanted)) await once(socket, 'message');
        return packets.find(wanted);
      },
    };
  }
  const block = (wanted: number) => (packet) => packet.opcode === 3 && packet.number === wanted;

  describe('by TFTP', () => {
    test('a file of more than 65,535 blocks arrives whole, and crosses the link once', async () => {
      const name = 'images/sles:1:Org/initrd';
      const content = parent.put(`/tftp/${name}`, 33 * MiB);
      expect(digest((await hpa(`/${name}`)).bytes)).toBe(digest(content));
      const options = ['blksize 500', 'windowsize 8'].flatMap((each) => ['--option', each]);
      const again = await saved((file) => [
        'atftp',
        ...options,
        '-g',
        '-r',
        name,
        '-l',
        file,
        '127.0.0.1',
        String(cache.port),
      ]);
      expect(digest(again.bytes)).toBe(digest(content));
      expect((await cache.get(`/tftp/${name}`)).cache).toBe('REVALIDATED');
      expect(parent.sent(name)).toBe(content.length);
    });

    test.each([
      ['that is empty', 0, {}],
      ['that ends with a block', 2 * 1468, {}],
      ['whose size the parent does not state', 2 * MiB, { chunked: true }],
      ['that is larger than the cache', 65 * MiB, {}],
    ])('curl gets a file %s', async (_, size, options) => {
      const content = parent.put(`/tftp/${size}`, size, options);
      const { said, bytes } = await saved((file) => [
        'curl',
        '-v',
        '--tftp-blksize',
        '9000',
        '-o',
        file,
        `tftp://127.0.0.1:${cache.port}/${size}`,
      ]);
      expect(digest(bytes)).toBe(digest(content));
      expect(said).toContain('option=(blksize) value=(1468)');
      expect(/option=\(tsize\) value=\((\d+)/.exec(said)?.[1] ?? '0').toBe(String(size));
    });

    test('netascii and IPv6 work, and an answer comes from the address and port that were asked', async () => {
      const content = parent.put('/tftp/notes', 'one\ntwo\r\nthree\r');
      expect((await hpa('notes', 'netascii')).bytes).toEqual(content);
      expect((await hpa('notes', 'binary', '::1')).bytes).toEqual(content);
      const client = bareClient();
      client.ask('notes');
      expect((await client.until(block(1))).from).toMatchObject({ address: '127.0.0.1', port: cache.port });
    });

    test("a menu has the proxy's name and its own size, and by HTTP it stays as it is for the proxies below", async () => {
      const menu = (host: string) => pxelinuxMenu(['sles', `install=http://${host}/ks/dist/sles`]);
      parent.put('/tftp/pxelinux.cfg/default', menu(SERVER.toUpperCase() + '.'));
      const { stdout, stderr } = await curl('pxelinux.cfg/default', '-v');
      expect(stdout).toBe(menu(FQDN));
      expect(stderr).toContain(`option=(tsize) value=(${menu(FQDN).length})`);
      expect((await cache.get('/tftp/pxelinux.cfg/default')).text).toContain(SERVER.toUpperCase());
    });

    test('of 5,000 branches, each of a crowd of terminals is offered only its own', async () => {
      const others = Array.from({ length: 5000 }, (_, index) => branch(`b${index}`, `shop${index}.test`));
      parent.put('/tftp/grub/x86_64_menu_items.cfg', grubMenu(...others, branch('0042', FQDN)));
      const menus = await Promise.all(Array.from({ length: 20 }, () => text('grub/x86_64_menu_items.cfg')));
      expect(menus.map((menu) => menu.match(/MASTER=.*/g))).toEqual(menus.map(() => [`MASTER=${FQDN}`]));
      expect(parent.asked('x86_64_menu_items', 'GET')).toHaveLength(1);
    });

    test("a machine's own file is fresh at each boot, even if it changes within a second or goes", async () => {
      const modified = Math.floor(Date.now() / 1000) * 1000;
      const headers = { date: new Date(modified).toUTCString() };
      for (const content of ['LABEL setup\n', 'LABEL local\n']) {
        parent.put(`/tftp/${OWN_FILE}`, content, { modified, headers });
        expect(await text(OWN_FILE)).toBe(content);
      }
      parent.files.delete(`/tftp/${OWN_FILE}`);
      expect((await hpa(OWN_FILE)).said).toContain('Error code 1');
    });

    const portal = (type: string, body: string) => () =>
      (parent.before = (_, response) => response.writeHead(200, { 'content-type': type }).end(body));
    test.each([
      ['is cut off', () => (parent.outage = 'reset')],
      ['fails', () => (parent.outage = 503)],
      ["is behind a portal's page", portal('text/html', '<html>Sign in</html>')],
      ["is behind a filter's plain words", portal('text/plain', 'Access denied')],
    ])('the last copy is served while the parent %s', async (_, trouble) => {
      parent.put(`/tftp/${OWN_FILE}`, `append ks=http://${SERVER}/ks\n`);
      const loader = parent.put('/tftp/pxelinux.0', 5000);
      const boot = async () => [await text(OWN_FILE), (await hpa('pxelinux.0')).bytes];
      await boot();
      trouble();
      expect(await boot()).toEqual([`append ks=http://${FQDN}/ks\n`, loader]);
      expect((await hpa('never-fetched')).said).toMatch(/^Error code [01]/);
    });

    test('a silent parent does not keep a machine from its next name', async () => {
      const name = 'grub/system/aa:bb:cc:dd:ee:ff';
      await curl(name);
      parent.before = () => true;
      const [known, unknown] = await Promise.all([hpa(name), hpa('grub/system/other')]);
      expect([known.said, unknown.said]).toEqual([
        expect.stringContaining('Error code 1: File not found'),
        expect.stringContaining('Error code 0: The parent does not answer.'),
      ]);
    });

    test('a repeated request starts no second transfer, and the first bytes do not wait for the last', async () => {
      const path = '/tftp/slow';
      parent.put(path, 2 * MiB, { holdAt: 100_000 });
      const client = bareClient();
      for (let times = 0; times < 5; times++) client.ask('slow');
      await client.until(block(1));
      client.acknowledge(1);
      await client.until(block(2));
      // A late copy of the request, and of an acknowledgement.
      client.packets.length = 0;
      client.acknowledge(2);
      client.ask('slow');
      client.acknowledge(2);
      await client.until(({ number }) => number === 1 || number >= 3);
      client.acknowledge(3);
      expect(await client.until(({ number }) => number === 1 || number === 4)).toMatchObject({ number: 4 });
      expect(parent.asked(path)).toHaveLength(1);
      parent.release(path, 'go on');
    });

    test('lost packets are sent again, and a machine that restarts on the same port starts again', async () => {
      parent.put('/tftp/lossy', 5000);
      const client = bareClient();
      const forgetUntil = (wanted) => ((client.packets.length = 0), client.until(wanted));
      client.ask('lossy', 'windowsize', '4');
      await client.until(({ opcode }) => opcode === 6);
      await forgetUntil(({ opcode }) => opcode === 6);
      client.acknowledge(0);
      await client.until(block(4));
      client.acknowledge(2);
      await forgetUntil(block(6));
      expect(client.packets.map(({ number }) => number).slice(-4)).toEqual([3, 4, 5, 6]);
      await forgetUntil(block(6));
      client.ask('lossy', 'windowsize', '4');
      expect(String((await forgetUntil(({ opcode }) => opcode === 6)).bytes)).toBe('\0\x06windowsize\x004\0');
    });

    test('a file that changes on its way ends in an error, and never in a mix', async () => {
      const path = '/tftp/changing';
      parent.put(path, 2 * MiB, { holdAt: 100_000 });
      const fetching = hpa('changing');
      await eventually(() => expect(parent.sent(path)).toBe(100_000));
      parent.put(path, 2 * MiB);
      parent.release(path, 'cut');
      expect((await fetching).said).toContain('Error code 0');
    });

    test('it takes no file, gives none from outside the tree, and asks the parent for no name that cannot exist', async () => {
      parent.put('/pub/outside', 'outside');
      const before = parent.asked('', 'GET').length;
      // That is curl's status for an access violation.
      expect((await curl('new', '-T', '/etc/hosts')).status).toBe(69);
      expect((await hpa('../pub/outside')).said).toContain('Error code 2');
      for (const name of ['pxelinux.cfg/0A4D00FA', 'grub/grub.cfg-0A'])
        expect((await hpa(name)).said).toContain('Error code 1');
      expect(parent.asked('', 'GET')).toHaveLength(before);
      expect((await hpa('images')).said).toContain('Error code 1');
    });

    test('a menu that is too large or too costly is refused, and the proxy goes on', async () => {
      parent.put('/tftp/grub/large.cfg', '#'.repeat(MAX_BYTES.bootMenu + 1));
      const variables = Array.from(
        { length: 50_000 },
        (_, index) => `set v${index}=${SERVER}\nlinux $v${index}\n`,
      );
      parent.put('/tftp/grub/costly.cfg', variables.join(''));
      expect((await hpa('grub/large.cfg')).said).toContain('larger than the limit of 4 MiB');
      expect((await hpa('grub/costly.cfg')).said).toContain('takes too long to rewrite');
      expect(await text('notes')).toContain('one');
    });
  });

  describe("Saltboot's images", () => {
    const publish = (name: string, size: number) => {
      const [link, path] = [`/saltboot/image/${name}?orgid=1`, `/os-images/1/POS 7/${name}`];
      parent.images.set(link, path);
      return { link, path, content: parent.put(path, size) };
    };
    const download = async (link: string) =>
      digest(
        (await saved((file) => ['curl', '-fsSL', '-o', file, `http://127.0.0.1:${cache.port}${link}`])).bytes,
      );
    async function warm(call: string, address: string) {
      const control = new Client('http://cache', { socketPath: cache.controlSocket });
      const { body } = await control.request({
        method: 'POST',
        path: `/${call}`,
        body: JSON.stringify({ repos: [address], token: 'for-a-channel' }),
      });
      return body.json().finally(() => control.close());
    }

    test('the redirect stays on the proxy, and a crowd gets the image by one transfer', async () => {
      const { link, path, content } = publish('first', 5 * MiB);
      expect(await cache.get(link)).toMatchObject({ status: 301, headers: { location: encodeURI(path) } });
      const digests = await Promise.all(Array.from({ length: 5 }, () => download(link)));
      expect([new Set(digests), parent.sent(path)]).toEqual([new Set([digest(content)]), content.length]);
    });

    test("the server's refusals pass, and an image that it has withdrawn is not found in an outage", async () => {
      const { link } = publish('withdrawn', 100);
      await download(link);
      parent.images.delete(link);
      expect([(await cache.get(link)).status, (await cache.get(link.split('?')[0])).status]).toEqual([
        404, 400,
      ]);
      parent.outage = 'reset';
      expect((await cache.get(link)).status).toBe(502);
    });

    test('a warmed image is found after a restart, in an outage, behind a portal and below a stock proxy that is cut off', async () => {
      const { link, path, content } = publish('warmed', 3 * MiB);
      expect(await warm('survey', link)).toMatchObject({
        output: { missingFiles: 1, missingBytes: 3 * MiB },
      });
      expect(parent.sent(path)).toBe(0);
      expect(await warm('fill', link)).toMatchObject({ output: { files: 1, missingFiles: 0 } });
      await cache.stop();
      parent.outage = 'reset';
      await cache.start();
      expect(await download(link)).toBe(digest(content));

      parent.outage = undefined;
      for (const before of [
        (_, response) => response.writeHead(200, { 'content-type': 'text/html' }).end('<html>Sign in</html>'),
        (_, response) => response.writeHead(404, { 'x-rhn-fault-code': '1000' }).end(),
      ]) {
        parent.before = before;
        expect(await download(link)).toBe(digest(content));
      }
      expect(parent.sent(path)).toBe(content.length);
    });

    test('a repository among the boot files is still warmed, though its folder may not be listed', async () => {
      const root = '/tftp/media';
      publishLists(parent, 'flat', root, { 'a.deb': parent.put(`${root}/a.deb`, 1000) });
      parent.before = ({ url }, response) => url === root && response.writeHead(403).end();
      expect(await warm('fill', root)).toMatchObject({ output: { missingFiles: 0 } });
      expect(parent.sent(`${root}/a.deb`)).toBe(1000);
    });

    test('warming names a file that the parent lacks, and finds one that would not fit', async () => {
      for (const address of ['/saltboot/none?orgid=1', '/os-images/none', '/tftp/images'])
        expect(await warm('fill', address)).toMatchObject({
          error: { message: `The parent has no file at ${address}.` },
        });
      parent.put('/os-images/huge', 65 * MiB);
      expect(await warm('fill', '/os-images/huge')).toMatchObject({ output: { fits: false } });
      expect(parent.sent('/os-images/huge')).toBe(0);
    });
  });
});
