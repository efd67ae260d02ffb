import { describeWithLab, eventually } from '../support/conditions';
import { LocalCache } from '../support/local-cache';
import { digest } from '../support/parent';
import { removeScratch } from '../support/shell';

afterAll(removeScratch);

describeWithLab("Uyuni's install trees", () => {
  const cache = LocalCache.forTests();
  const { parent } = cache;
  const digestAt = async (path) => digest((await cache.get(path)).body);

  test('an image crosses the link once, until its checksum changes', async () => {
    const path = '/ks/dist/sles/boot/root';
    const content = parent.put(path, 100_000);
    for (let machine = 0; machine < 3; machine++) expect(await digestAt(path)).toBe(digest(content));
    expect(parent.sent(path)).toBe(content.length);
    const rebuilt = parent.put(path, 100_000, { modified: parent.files.get(path).modified });
    expect(await digestAt(path)).toBe(digest(rebuilt));
  });

  test('a transfer that is cut resumes with a closed range', async () => {
    const path = '/ks/dist/sles/a.rpm';
    const content = parent.put(path, 100_000, { holdAt: 50_000 });
    const download = await cache.client.open(path);
    await eventually(() => expect(download.received).toBe(50_000));
    parent.release(path, 'cut');
    expect([await download.whole, await digestAt(path)]).toEqual([true, digest(content)]);
    expect(parent.asked(path).at(-1).headers.range).toMatch(/^bytes=\d+-99999$/);
  });

  test.each(['images/install.img', 'b.rpm'])(
    'installations with their own codes share %s, which no other path gives',
    async (name) => {
      const content = parent.put(`/ty/first/${name}`, 100_000);
      parent.put(`/ty/second/${name}`, content);
      for (const code of ['first', 'second'])
        expect(await digestAt(`/ty/${code}/${name}`)).toBe(digest(content));
      expect(parent.sent(name)).toBe(content.length);

      parent.files.delete(`/ty/first/${name}`);
      for (const code of ['first', 'guessed', `;${digest(content)}`])
        for (const rest of [name, name.split('/').at(-1)])
          expect((await cache.get(`/ty/${code}/${rest}`)).status).toBe(404);
    },
  );

  test('a file that comes with no checksum is still served', async () => {
    parent.before = (_, response) => response.end('made for this machine');
    expect((await cache.get('/ty/first/profile')).text).toBe('made for this machine');
  });
});
