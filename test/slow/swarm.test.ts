import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeWithLab, thread } from '../support/conditions';
import { hub, Lab } from '../support/lab';
import { swarmLife } from './clusters/swarm-life';
import { interruptedRecovery, swarmOfFive } from './clusters/swarm-of-five';
import { twoOfThreeLost } from './clusters/swarm-two-of-three';

// These spend most of their time waiting for elections, so they run side by side, each on hosts of its own.
describeWithLab('Swarm', () => {
  const lab = Lab.with(10);
  const planted = [];

  const first = thread('a swarm');
  swarmLife(lab, first, planted);
  swarmOfFive(lab, first);
  twoOfThreeLost(lab, thread('a swarm that loses two of three managers'), planted);

  interruptedRecovery(lab);

  test("leave the root's key, the join token and the operator's key in no history or log", async () => {
    const text = (await lab.allHistories()) + readFileSync(join(hub.folder, 'log/server.log'), 'utf8');
    expect(text).toContain('shareAdmission');
    expect(planted).toHaveLength(3);
    expect([...planted, 'SWMTKN', 'bh1/'].filter((secret) => text.includes(secret))).toEqual([]);
  });
});
