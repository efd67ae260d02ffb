import fc from 'fast-check';
import { describeWithLab } from '../support/conditions';
import { LocalCache } from '../support/local-cache';
import { digest, publishLists } from '../support/parent';
import '../support/properties';
import { removeScratch } from '../support/shell';

afterAll(removeScratch);

describeWithLab('a crowd of clients, and a parent that misbehaves at random', () => {
  const cache = LocalCache.forTests();
  const { parent } = cache;
  const other = (differences) => (request, response) => parent.sendOther(request, response, differences);

  /** `honest` ones come only after the parent has accepted the token. */
  const FAULTS = {
    none: () => false,
    reset: (_, response) => response.destroy(),
    busy: (_, response) => response.writeHead(503).end(),
    limited: (_, response) => response.writeHead(429).end(),
    missing: (_, response) => response.writeHead(404).end(),
    portal: (_, response) => response.end('<html>Sign in</html>'),
    redirect: (_, response) => response.writeHead(302, { location: '/login' }).end(),
    text: (_, response) => response.end('Denied'),
    honest: {
      twin: other({ etag: 'twin' }),
      cut: other({ cutEvery: 20_000 }),
      chunked: other({ chunked: true }),
    },
  };
  const { honest, ...blind } = FAULTS;
  let count = 0;

  test('a good token gets the right bytes or an error, a forged one never gets them, and all is well afterwards', async () => {
    parent.put('/login', '<html>Sign in</html>');
    const faults = fc.array(
      fc.constantFrom('none', 'none', 'none', ...Object.keys(blind), ...Object.keys(honest)),
      { minLength: 20, maxLength: 40 },
    );
    const clients = fc.array(
      fc.record({ good: fc.boolean(), file: fc.nat(3), method: fc.constantFrom('GET', 'GET', 'HEAD') }),
      { minLength: 10, maxLength: 25 },
    );

    await fc.assert(
      fc.asyncProperty(faults, clients, async (script, crowd) => {
        const channel = `crowd-${count++}`;
        const root = `/rhn/manager/download/${channel}`;
        const names = ['getPackage/a.rpm', 'getPackage/b.rpm'];
        const packages = Object.fromEntries(
          names.map((name) => [name, parent.put(`${root}/${name}`, 50_000, { etag: 'one' })]),
        );
        const paths = [
          ...publishLists(parent, 'rpm', root, packages),
          ...names.map((name) => `${root}/${name}`),
        ];
        const left = [...script];
        parent.before = (request, response) => {
          const [path, token] = request.url.split('?');
          const fault = paths.includes(path) ? (left.shift() ?? 'none') : 'none';
          return (blind[fault] ?? (parent.tokens.has(token) ? honest[fault] : blind.none))(request, response);
        };

        for (const wave of [crowd.slice(0, 8), crowd.slice(8)])
          await Promise.all(
            wave.map(async ({ good, file, method }) => {
              const token = good ? parent.grant([channel]) : 'forged';
              const download = await cache.client.open(`${paths[file]}?${token}`, {}, method);
              const whole = (await download.whole) && download.status === 200 && method === 'GET';
              const right = download.bytes().equals(parent.files.get(paths[file]).content);
              // A line of text in place of a file that is not cached is passed on, and no client takes it for the file.
              if (whole && download.cache !== 'BYPASS') expect(right).toBe(true);
              expect([right && !good, download.status === 500]).toEqual([false, false]);
            }),
          );

        parent.before = undefined;
        const token = parent.grant([channel]);
        for (const path of paths) {
          expect(digest((await cache.get(`${path}?${token}`)).body)).toBe(
            digest(parent.files.get(path).content),
          );
          expect((await cache.get(`${path}?forged`)).status).toBe(403);
        }
      }),
      { numRuns: Number(process.env.CASES ?? 15), endOnFailure: true },
    );
  });
});
