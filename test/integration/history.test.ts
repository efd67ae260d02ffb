/** What a manager asks: who changed what, which operations ran, and how many bytes were saved. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { dayOf, firstKeptDay } from '../../model/fleet/savings';
import { DAY } from '../../model/values/quantities';
import { saved } from '../support/certificates';
import { eventually } from '../support/conditions';
import { beachhead, stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';
import { BareProxy, REPORT } from '../support/site';

const [NORTH, SOUTH] = ['north.example.com', 'south.example.com'];

let server: TestServer;
const tokens = {};

const as = (name: string, ...words: string[]) =>
  beachhead(words, { BEACHHEAD_URL: server.apiUrl, BEACHHEAD_TOKEN: tokens[name] });
const jsonAs = async (name: string, ...words: string[]) =>
  JSON.parse(succeeded(await as(name, ...words, '--json')));
const get = async (path: string) => (await server.http('GET', path)).body;

/** Follows the Link headers. */
async function pagesOf(path: string) {
  const { body, headers } = await server.http('GET', path);
  const [, next] = /^<\/api\/v1(.*)>; rel="next"$/.exec(headers.get('link')) ?? [];
  return [body, ...(next ? await pagesOf(next) : [])];
}

beforeAll(async () => {
  server = await new TestServer({ parent: { server: 'up.example.com' } }).start();
  for (const [name, rights] of Object.entries({
    deploy: { role: 'admin' },
    north: { role: 'operator', selector: 'region=north' },
  }))
    tokens[name] = (await server.http('POST', '/tokens', { name, ...rights })).body.token;
  await jsonAs('deploy', 'proxy', 'add', NORTH, '--label', 'region=north', '--max-cache', '100');
  await jsonAs('deploy', 'proxy', 'add', SOUTH, '--label', 'region=south');
});
afterAll(stopEverything);

describe('the audit trail', () => {
  test('has the values before and after, and no secret', async () => {
    const flags = ['--max-cache', '200', '--label', 'tier=a', '--http-proxy', 'shop:hush@squid:3128'];
    await jsonAs('deploy', 'proxy', 'set', NORTH, ...flags);
    await server.http('PUT', '/secrets/some', { value: 'hush' });
    await eventually(async () =>
      expect((await get(`/audit?subject=${NORTH.toUpperCase()}`))[0]).toMatchObject({
        token: 'deploy',
        operationState: 'done',
        changes: [
          { field: 'maxCacheMb', before: '100', after: '200' },
          { field: 'httpProxy', after: 'http://shop@squid:3128' },
          { field: 'labels.tier', after: 'a' },
        ],
      }),
    );
    expect(succeeded(await server.cli(['audit', '--subject', NORTH]))).toContain(
      '\n    maxCacheMb: 100 -> 200\n',
    );
    for (const file of server.storedFiles().filter((each) => each.includes('/audit/')))
      expect(readFileSync(file, 'utf8')).not.toContain('hush');
  });

  test('names the sites that a purge and an apply reached, and is found by each', async () => {
    await server.http('POST', '/purges', { selector: 'region!=east' });
    const file = saved(
      `proxies:\n- fqdn: ${NORTH}\n  maxCacheMb: 300\n- fqdn: ${SOUTH}\n  maxCacheMb: 400\n`,
    );
    await jsonAs('deploy', 'apply', '-f', file);
    await eventually(async () =>
      expect(await get(`/audit?subject=${NORTH}&limit=2`)).toMatchObject([
        {
          sites: [NORTH, SOUTH],
          changes: [{ subject: NORTH, field: 'maxCacheMb', before: '200', after: '300' }],
        },
        { sites: [NORTH, SOUTH], subject: 'region!=east', request: 'POST /api/v1/purges' },
      ]),
    );
  });

  test("shows a token with a selector only its own sites' part", async () => {
    const entries = await jsonAs('north', 'audit');
    expect(entries[0]).toMatchObject({ sites: [NORTH], changes: [{ subject: NORTH }] });
    expect(JSON.stringify(entries)).not.toMatch(/south|tokens|secrets/);
    expect(await jsonAs('north', 'audit', '--subject', SOUTH)).toEqual([]);
  });

  test('filters by actor and by time, and its pages have each entry once', async () => {
    const all = await get('/audit?limit=1000');
    const requestsIn = (entries) => entries.map(({ at, request }) => `${at} ${request}`);
    expect(requestsIn((await pagesOf('/audit?limit=2')).flat())).toEqual(requestsIn(all));
    expect(requestsIn(await server.json('audit', '--actor', 'Deploy'))).toEqual(
      requestsIn(all.filter(({ token }) => token === 'deploy')),
    );
    expect(requestsIn(await server.json('audit', '--since', all[4].at, '--until', all[1].at))).toEqual(
      requestsIn(all.slice(2, 5)),
    );
    expect(await get('/audit?until=1d')).toEqual([]);
    expect((await server.cli(['audit', '--since', 'yesterday'])).stderr).toContain(
      'such as 90m or 7d; a date',
    );
  });
});

describe('operations', () => {
  const idsOf = (operations) => operations.map(({ id }) => id);

  test('show who started them, or which operation did', async () => {
    await eventually(async () => {
      const [apply] = await server.json('operation', 'list', '--type', 'applyFleet');
      expect(apply).toMatchObject({ startedBy: 'deploy', state: 'done' });
      expect((await get(`/operations?proxy=${SOUTH}&type=updateProxy`))[0].partOf).toBe(apply.id);
    });
    expect((await get('/operations?by=local')).map(({ type }) => type)).toEqual(['purgeProxies']);
  });

  test('come in pages that hold each once, the running ones first', async () => {
    for (const name of ['a', 'b', 'c']) await server.invite(name);
    const all = await eventually(async () => {
      const listed = await get('/operations');
      expect(listed.map(({ state }) => state === 'running').lastIndexOf(true)).toBe(2);
      return listed;
    });
    for (const limit of [1, 2, 3]) {
      const pages = await pagesOf(`/operations?limit=${limit}`);
      expect(idsOf(pages.flat())).toEqual(idsOf(all));
      expect(pages).toHaveLength(Math.ceil(all.length / limit));
    }
    for (const state of ['running', 'done', 'failed'])
      expect(idsOf((await pagesOf(`/operations?limit=1&state=${state}`)).flat())).toEqual(
        idsOf(all.filter((each) => each.state === state)),
      );
    // No proxy runs here, so the purge ran to its end and reached none.
    expect(await get('/operations?state=failed')).toMatchObject([{ type: 'purgeProxies' }]);
    expect(await get('/operations?until=1h')).toEqual([]);
  });

  test("make up a cluster's history, with the joins of its nodes", async () => {
    await server.json('cluster', 'create', 'shop', '--driver', 'swarm', '--init-node', 'm1');
    await server.invite('m1', '--cluster', 'shop');
    await eventually(async () =>
      expect((await server.json('operation', 'list', '--cluster', 'shop')).map(({ type }) => type)).toEqual([
        'join',
        'createCluster',
      ]),
    );
  });

  test('are told apart by their run when an id is used again', async () => {
    const [failed] = await server.withTemporal(async (client) => {
      const runs = [];
      for (const fqdn of ['missing.example.com', NORTH]) {
        const options = { taskQueue: 'beachhead', workflowId: 'again', args: [{ fqdn }] };
        const handle = await client.workflow.start('updateProxy', options);
        await handle.result().catch(() => undefined);
        runs.push(handle.firstExecutionRunId);
      }
      return runs;
    });
    expect((await server.json('operation', 'show', 'again')).state).toBe('done');
    expect((await server.json('operation', 'show', 'again', '--run', failed)).state).toBe('failed');
  });

  test('of another region, or of several, are out of sight and out of reach', async () => {
    const own = (await jsonAs('north', 'proxy', 'purge', NORTH, '--no-wait')).operation.id;
    const seen = await eventually(async () => {
      const listed = await jsonAs('north', 'operation', 'list');
      expect(idsOf(listed)).toContain(own);
      return listed;
    });
    expect(new Set(seen.map(({ proxy }) => proxy))).toEqual(new Set([NORTH]));
    const hidden = (await get('/operations')).filter(({ id }) => !idsOf(seen).includes(id));
    for (const type of ['purgeProxies', 'applyFleet', 'join', 'onboardProxy'])
      for (const action of ['show', 'cancel'])
        expect(
          (await as('north', 'operation', action, hidden.find((each) => each.type === type).id)).stderr,
        ).toContain('There is no operation');
  });
});

describe('savings', () => {
  const ago = (days: number) => dayOf(Date.now() - days * DAY);
  const savedIn = async (...flags: string[]) => (await server.json('savings', ...flags)).savedBytes;

  /** Has a proxy report today, and gives its status the days that it would have after running for a year. */
  async function serve(fqdn: string, bytes: number, daysAgo: number[]) {
    const proxy = await BareProxy.enrol(await BareProxy.accessOf(server, fqdn));
    const counters = { ...REPORT.counters, servedBytes: 3 * bytes, fetchedBytes: 2 * bytes };
    await proxy.post('/v1/proxy-check-in', { ...REPORT, counters });
    const file = join(server.data, 'store/contacts/proxy', fqdn);
    const status = JSON.parse(readFileSync(file, 'utf8'));
    status.days.unshift(...daysAgo.map((days) => ({ ...counters, day: ago(days) })));
    writeFileSync(file, JSON.stringify(status));
  }

  beforeAll(async () => {
    await serve(NORTH, 1000, [380, 40, 2, 1]);
    await serve(SOUTH, 1, [500, 40, 1]);
  });

  test('add up any range, for the fleet or a selector', async () => {
    expect(await savedIn()).toBe(3002);
    expect(await savedIn('--from', firstKeptDay(Date.now()))).toBe(5003);
    expect(await savedIn('--from', ago(41), '--to', ago(1), '--selector', 'region=south')).toBe(2);
    expect(await server.json('savings', '--from', ago(40), '--to', ago(40))).toMatchObject({
      days: [{ day: ago(40), servedBytes: 3003, fetchedBytes: 2002, savedBytes: 1001 }],
    });
    expect((await jsonAs('north', 'savings')).savedBytes).toBe(3000);
    expect((await jsonAs('north', 'savings', '--selector', 'region=south')).savedBytes).toBe(0);
  });

  test('still count a proxy that is removed', async () => {
    await server.json('proxy', 'remove', SOUTH);
    await server.restart();
    expect(await savedIn('--from', ago(50))).toBe(4003);
    expect(await savedIn('--from', ago(50), '--selector', 'region=south')).toBe(3);
  });

  test('are kept for 13 months', async () => {
    const kept = () => server.storedFiles().flatMap((file) => /traffic\/days\/(.*)/.exec(file)?.[1] ?? []);
    expect(kept()).toContain(ago(500));
    await server.execute('collectGarbage', {});
    expect(kept().slice(0, 3)).toEqual([ago(380), ago(40), ago(2)]);
    expect((await server.cli(['savings', '--from', ago(500)])).stderr).toContain('13 months are kept');
  });
});
