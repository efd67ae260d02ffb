import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeWithLab, thread } from '../support/conditions';
import { hub, Lab } from '../support/lab';
import { kubeadmLife } from './clusters/kubeadm';
import { swarmLife } from './clusters/swarm-life';
import { interruptedRecovery, swarmOfFive } from './clusters/swarm-of-five';
import { twoOfThreeLost } from './clusters/swarm-two-of-three';

// These spend most of their time waiting for elections, so they run side by side, each on hosts of its own.
describeWithLab('clusters', () => {
  const lab = Lab.with(14, {}, { kubernetes: true, from: 11 });
  const planted = [];

  const first = thread('a swarm');
  swarmLife(lab, first, planted);
  swarmOfFive(lab, first);
  twoOfThreeLost(lab, thread('a swarm that loses two of three managers'), planted);
  kubeadmLife(lab, thread('a kubeadm cluster'), 11, planted);

  interruptedRecovery(lab);

  test("leave the root's key, the join token and the operator's key in no history or log", async () => {
    const text = (await lab.allHistories()) + readFileSync(join(hub.folder, 'log/server.log'), 'utf8');
    expect(text).toContain('shareAdmission');
    expect(planted).toHaveLength(5);
    expect([...planted, 'SWMTKN', 'bh1/'].filter((secret) => text.includes(secret))).toEqual([]);
  });
});
