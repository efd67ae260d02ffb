import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { operation } from '../lib/operation';
import { leave } from './steps/leaving';

export const removeMember = operation(
  CLUSTER_OPERATIONS.removeMember,
  async ({ name, node, destroyed }, run) => {
    return { name, node, warnings: await leave(run, name, node, { destroyed }) };
  },
);
