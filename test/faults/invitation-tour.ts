import { eventually } from '../support/conditions';
import { n2, sh, type Lab } from '../support/lab';

/** n2 must not be a node. */
export async function inviteHost(lab: Lab) {
  const { joinCommand } = await lab.json('node', 'invite', 'tour', '--uses', '1');
  await sh(n2, joinCommand);
  const [{ name }] = await lab.json('node', 'requests');
  // With its first step failed three times, the operation may outlast the request that started it.
  await lab.cli(['node', 'approve', name]);
  await eventually(() => lab.json('node', 'wait', name));
  expect(await lab.json('invitation', 'list')).toMatchObject([{ used: 1, waiting: 0 }]);
  await lab.json('invitation', 'revoke', 'tour');
  await lab.json('node', 'remove', name);
}
