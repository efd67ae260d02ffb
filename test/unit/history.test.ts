import { DirectoryStore } from '../../adapters/store/directory-store';
import { AuditTrail } from '../../adapters/store/audit-trail';
import { auditQuery } from '../../model/fleet/audit';
import { changesBetween } from '../../model/fleet/audited-changes';
import { rangeOf, savingsQuery } from '../../model/fleet/savings';
import { linesOfEngine, linesOfServiceLog, logsRequest, orderOf } from '../../model/nodes/logs';
import { moment, spanOf } from '../../model/values/moments';
import { removeScratch, scratch } from '../support/shell';

afterAll(removeScratch);

const NOW = Date.parse('2027-03-15T12:00Z');

test.each([
  ['90m', '2027-03-15T10:30Z', '2027-03-15T10:30Z'],
  [' 2 days ', '2027-03-13T12:00Z', '2027-03-13T12:00Z'],
  ['2027-03-01', '2027-03-01T00:00Z', '2027-03-02T00:00Z'],
  ['2027-03-01 17:45 UTC', '2027-03-01T17:45Z', '2027-03-01T17:45Z'],
  ['2027-03-01t17:45:10', '2027-03-01T17:45:10Z', '2027-03-01T17:45:10Z'],
  ['2027-03-01T17:45:10.5+02:00', '2027-03-01T15:45:10.500Z', '2027-03-01T15:45:10.500Z'],
])('the time %j starts at %s and ends at %s', (typed, from, to) => {
  const text = moment.parse(moment.parse(typed));
  expect(spanOf({ since: text, until: text }, NOW)).toEqual({ from: Date.parse(from), to: Date.parse(to) });
});

test.each(['', '7', 'yesterday', '2027-02-30', '01/03/2027', '2027-03-01T25:00', "2027-03-01' OR"])(
  '%j is no time',
  (typed) => expect(moment.safeParse(typed).success).toBe(false),
);

describe('a range of savings', () => {
  const range = (query: object) => rangeOf(savingsQuery.parse(query), NOW);

  test.each([
    [{}, '2027-02-14', '2027-03-15'],
    [{ month: 'last' }, '2027-02-01', '2027-02-28'],
    [{ month: '2027-03' }, '2027-03-01', '2027-03-15'],
    [{ month: '2026-02' }, '2026-02-01', '2026-02-28'],
    [{ to: '2027-01-30' }, '2027-01-01', '2027-01-30'],
  ])('for %j is from %s to %s', (query, from, to) => expect(range(query)).toEqual({ from, to }));

  test.each([
    [{ month: '2026-01' }, 'month: must start on 2026-02-01 or later'],
    [{ from: '2027-03-16' }, 'from: starts after 2027-03-15'],
    [{ month: 'last', to: '2027-03-01' }, 'cannot be given with'],
  ])('for %j is refused', (query, message) => expect(() => range(query)).toThrow(message));
});

describe("an audit entry's changes", () => {
  test('hide each field that is not known to be harmless', () => {
    const container = {
      image: 'pos:2',
      command: ['--key=hush'],
      environment: { image: 'hush', 'a.image': 'hush' },
    };
    const configuration = { agents: { containers: { pos: container } }, kubeadm: [{ token: 'hush' }] };
    const changes = changesBetween({}, { configuration, key: 'hush', password: 'hush', novelty: 'hush' });
    expect(changes.filter(({ after }) => after !== '(hidden)')).toEqual([
      { field: 'configuration.agents.containers.pos.image', after: 'pos:2' },
    ]);
    expect(changes).toHaveLength(8);
  });

  test('merge labels, replace a configuration, and list all that a removal takes away', () => {
    const current = {
      labels: { a: '1', b: '2' },
      configuration: { recoverAfter: '1m' },
      window: '01:00-02:00',
    };
    expect(changesBetween(current, { labels: { a: null }, configuration: {} })).toEqual([
      { field: 'labels.a', before: '1' },
      { field: 'configuration.recoverAfter', before: '1m' },
    ]);
    expect(changesBetween(current)).toHaveLength(4);
  });
});

test('a search of the audit trail reads only the entries that may answer it, and those that have no tags', async () => {
  const store = new DirectoryStore(scratch());
  const trail = new AuditTrail(store);
  const entry = (day: number, name: string) => ({
    at: new Date(Date.now() - day * 86_400_000).toISOString(),
    token: 'local',
    address: '::1',
    action: 'Remove',
    request: `DELETE /api/v1/nodes/${name}`,
  });
  for (let day = 0; day < 100; day++) await trail.write('aa', entry(day, `n${day % 50}`));
  await trail.begin('bb', entry(200, 'n7'));
  const open = jest.spyOn(store, 'open');
  const { items } = await trail.page(auditQuery.parse({ subject: 'n7' }), (each) => each);
  expect(items.map(({ request }) => request)).toEqual(Array(3).fill('DELETE /api/v1/nodes/n7'));
  expect(open).toHaveBeenCalledTimes(3);
});

describe('a log', () => {
  test("has Docker's and Podman's times in one form", () => {
    expect(linesOfEngine('2027-03-01T10:00:00.000000007Z a  b\n2027-03-01T12:00:01.5+02:00 \n')).toEqual([
      { stamp: '2027-03-01T10:00:00.000000007Z', text: 'a  b' },
      { stamp: '2027-03-01T10:00:01.500000000Z', text: '' },
    ]);
  });

  test('tells apart the lines of one second, which is all that Podman says of their time', () => {
    const stamps = linesOfEngine('2027-03-01T10:00:00Z a\n2027-03-01T10:00:00Z b\n').map(
      ({ stamp }) => stamp,
    );
    expect(stamps).toEqual(['2027-03-01T10:00:00.000000000Z', '2027-03-01T10:00:00.000000001Z']);
  });

  test("of a proxy's services has the time of each line, or else of the line before", () => {
    const log = [
      '{"time":"2027-03-01T10:00:00.123Z"}',
      '    at main',
      '::1 [2027-03-01T11:00:00+00:00] GET "/" 200 1 -',
    ];
    expect(linesOfServiceLog(log.join('\n'))).toEqual([
      { stamp: '2027-03-01T10:00:00.123000000Z', text: log[0] },
      { stamp: '2027-03-01T10:00:00.123000001Z', text: log[1] },
      { stamp: '2027-03-01T11:00:00.000000000Z', text: log[2] },
    ]);
  });

  test('is read on from the very nanosecond', () => {
    const since = '2027-03-01T10:00:00.123456789Z';
    expect(orderOf(logsRequest.parse({ name: 'n1', since }), NOW)).toMatchObject({
      after: since,
      tail: 10_000,
    });
  });
});
