import fc from 'fast-check';
import { decideEntry } from '../../model/clusters/entry';
import { planRecovery } from '../../model/clusters/recovery';
import { BeachheadError } from '../../model/errors';
import { byNode, cluster, EMPTY, holding, leading, member, newcomer } from '../support/clusters';
import { holds, maybe, oneOf } from '../support/properties';

const NAMES = ['a', 'b', 'c', 'd', 'e'];
const votes = Object.fromEntries(NAMES.map((name) => [name, name === 'a' ? 'leader' : 'reachable']));

describe('the init decision', () => {
  const FOUND = {
    silent: () => undefined,
    empty: () => EMPTY,
    ours: (name) => holding(name),
    leading: (name) => leading(name, votes),
    foreign: () => ({ ...EMPTY, held: { clusterId: 'theirs', id: 'x', role: 'manager' } }),
  };
  const host = fc.record({
    role: oneOf('manager', 'agent'),
    found: oneOf('empty', 'empty', ...Object.keys(FOUND)),
    leaveOtherCluster: fc.boolean(),
  });
  const worlds = fc
    .record({
      hosts: fc.array(host, { minLength: 1, maxLength: 5 }),
      id: oneOf(undefined, undefined, 'swarm'),
      founder: oneOf(undefined, 'this host', 'an earlier host'),
    })
    .map(({ hosts, ...changes }) => {
      const members = hosts.map(({ role, leaveOtherCluster }, index) =>
        newcomer(NAMES[index], index === 0 ? 'manager' : role, { leaveOtherCluster }),
      );
      const reports = hosts.map(({ found }, index) => [NAMES[index], FOUND[found](NAMES[index])]);
      const record = cluster(members, changes);
      const decide = (each, but?) =>
        decideEntry(
          record,
          { member: each, incarnation: 'this host' },
          new Map(reports.filter(([name, report]) => report && name !== but)),
        ).action;
      return { hosts, members, decide, ...changes };
    });

  test('lets only the init node start a cluster, on an unused permission, with every manager heard to have none', () =>
    holds(worlds, ({ hosts, members, decide, id, founder }) => {
      const starters = members.filter((each) => decide(each) === 'init').map(({ name }) => name);
      if (starters.length === 0) return false;
      expect([starters, id, founder === 'an earlier host']).toEqual([['a'], undefined, false]);
      for (const { found } of hosts.filter((_, index) => members[index].role === 'manager'))
        expect(['empty', 'foreign']).toContain(found);
    }));

  test('is never turned into an init by silence', () =>
    holds(worlds, ({ members, decide }) => {
      if (decide(members[0]) === 'init') return false;
      for (const { name } of members) expect(decide(members[0], name)).not.toBe('init');
    }));

  test("does nothing to a host in somebody else's cluster without the operator's word", () =>
    holds(worlds, ({ hosts, members, decide }) => {
      const taken = members.filter(
        (_, index) => hosts[index].found === 'foreign' && !hosts[index].leaveOtherCluster,
      );
      for (const each of taken) expect(decide(each)).toBe('refuse');
      return taken.length > 0;
    }));
});

describe('a recovery plan', () => {
  const small = fc.integer({ min: 1, max: 4 });
  const state = fc.record({
    followed: oneOf(1, 1, 2),
    progress: fc.record({ commit: small, term: small, index: small }),
    leaderlessFor: oneOf(90_000, 90_000, 90_000, 90_000, 5000),
    quorate: oneOf(...Array(9).fill(false), true),
  });
  const worlds = fc.array(fc.record({ state: maybe(state), named: fc.boolean() }), {
    minLength: 1,
    maxLength: 5,
  });

  const planFor = (hosts, order = (members) => members) => {
    const names = NAMES.slice(0, hosts.length);
    const examinations = hosts.flatMap(({ state }, index) => {
      const base = state?.quorate ? leading(names[index], votes, 2) : holding(names[index]);
      return state ? [[names[index], { ...base, ...state, addresses: ['192.0.2.1'] }]] : [];
    });
    try {
      return planRecovery({
        record: cluster(order(names.map((name) => member(name))), { generation: 2 }),
        examinations: byNode(Object.fromEntries(examinations)),
        named: names.filter((_, index) => hosts[index].named && !hosts[index].state),
      });
    } catch (error) {
      if (!(error instanceof BeachheadError)) throw error;
      return undefined;
    }
  };
  const stateOf = (hosts, name) => hosts[NAMES.indexOf(name)].state;

  test('exists just when some manager answers, and all that do have long been without quorum', () =>
    holds(worlds, (hosts) => {
      const states = hosts.flatMap(({ state }) => state ?? []);
      const needed =
        states.length > 0 && states.every((each) => !each.quorate && each.leaderlessFor > 60_000);
      expect(planFor(hosts)?.generation).toBe(needed ? 3 : undefined);
    }));

  test('accounts for each manager once, and calls lost only the silent', () =>
    holds(worlds, (hosts) => {
      const plan = planFor(hosts);
      if (!plan) return false;
      const names = NAMES.slice(0, hosts.length);
      expect([plan.survivor, ...plan.others, ...plan.lost].sort()).toEqual(names);
      expect(plan.lost).toEqual(names.filter((name) => !stateOf(hosts, name)));
      expect(plan.unnamed).toEqual(plan.lost.filter((name) => !hosts[NAMES.indexOf(name)].named));
    }));

  test('gives up no committed write of the newest generation that an answering manager has, in whatever order they are listed', () =>
    holds(fc.tuple(worlds, fc.boolean()), ([hosts, backwards]) => {
      const plan = planFor(hosts, (members) => (backwards ? members.toReversed() : members));
      if (!plan?.others.length) return false;
      const best = stateOf(hosts, plan.survivor);
      for (const other of plan.others.map((name) => stateOf(hosts, name))) {
        expect(other.followed).toBeLessThanOrEqual(best.followed);
        if (other.followed === best.followed)
          expect(other.progress.commit).toBeLessThanOrEqual(best.progress.commit);
      }
    }));
});
