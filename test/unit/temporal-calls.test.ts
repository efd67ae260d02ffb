import proto from '@temporalio/proto';
import { effectOfUiCall, GRPC_CALLS } from '../../model/fleet/temporal-calls';

const methodAt = (path: string) => {
  const [, service, name] = path.split('/');
  return proto.lookup(service)?.methods[name];
};

test('every call in the table is one that Temporal has', () => {
  expect([...GRPC_CALLS.keys()].filter((path) => !methodAt(path))).toEqual([]);
});

test('what a read-only token may call is named as a read, and takes no task', () => {
  const reads = [...GRPC_CALLS].filter(([, kind]) => kind === 'reads').map(([path]) => path.split('/')[2]);
  expect(reads.filter((name) => !/^(Get|List|Describe|Count|Scan)[A-Z]/.test(name))).toEqual([
    'QueryWorkflow',
    'PollWorkflowExecutionUpdate',
    'PollActivityExecution',
    'Check',
  ]);
});

test.each([
  ['GET', 'default/workflows', 'reads'],
  ['POST', 'default/workflows/a/query/steps', 'reads'],
  ['POST', 'default/workflows/node%2Fa/query/__temporal_workflow_metadata?x=1', 'reads'],
  ['POST', 'default/workflows/a', 'changes'],
  ['POST', 'default/workflows/a/signal/approve', 'changes'],
  ['POST', 'default/workflows/a/signal/approve?/query/steps', 'changes'],
  ['POST', 'default/workflows/a?/query/steps', 'changes'],
  ['POST', 'default/workflows/a/query/..%2Fterminate', 'changes'],
  ['POST', 'default/workflows/a/query/steps/../../terminate', 'changes'],
  ['POST', 'default%2Fschedules/workflows/a/query/steps', 'changes'],
  ['DELETE', 'default/workflows/a/query/steps', 'changes'],
])("the UI's %s %s %s", (method, path, effect) => {
  expect(effectOfUiCall(method, `/temporal/api/v1/namespaces/${path}`)).toBe(effect);
});
