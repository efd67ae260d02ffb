import { n1, sh, type Lab } from '../support/lab';

/** Some of these steps have too few attempts to meet all three faults at one time. */
const ROUNDS = 2;

/** n1 must be a node. */
export async function runCommands(lab: Lab) {
  await lab.json('node', 'set', 'n1', '--access', 'on');
  const run = async (form) =>
    (await lab.ended((await lab.http('POST', '/commands', { nodes: ['n1'], ...form })).body.operation.id))
      .result;
  const command = ['sh', '-c', 'echo ran >>/run/counted'];
  for (let round = 1; round <= ROUNDS; round++) {
    expect(await run({ command })).toMatchObject({ nodes: [{ state: 'succeeded' }] });
    expect(await sh(n1, 'wc -l </run/counted')).toBe(String(round));
  }

  // The steps that poll have a success to lose only when the node is away.
  await sh(n1, 'docker stop beachhead-node');
  expect(await run({ command, timeout: '30s' })).toMatchObject({ nodes: [{ state: 'skipped' }] });
  await sh(n1, 'docker start beachhead-node');
  await lab.json('node', 'set', 'n1', '--access', 'off');
}
