/**
 * What `import … from 'beachhead/workflows'` gives. It goes into a user's own bundle, so it loads no schema, and no
 * second copy of the Temporal SDK.
 */
import { CONTROL_QUEUE } from '../model/operations/ids';
import type { ResultOf, StartableType, StartInput } from '../model/operations/table';

export type { ResultOf, StartableType as WorkflowType, StartInput as InputOf };

/** The task queue on which Beachhead's workflows run. */
export const TASK_QUEUE = CONTROL_QUEUE;

/** Each of Beachhead's workflows, by its type. */
export type Workflows = { [Type in StartableType]: (input: StartInput<Type>) => Promise<ResultOf<Type>> };

/**
 * The arguments for `executeChild` or `startChild` of the Temporal SDK, as in
 * `await executeChild(...asChild('onboardProxy', { fqdn }))`. `options` are the SDK's, such as `workflowId`.
 */
export function asChild<Type extends StartableType, const Options extends object = object>(
  type: Type,
  input: StartInput<Type>,
  options?: Options,
): [workflow: Workflows[Type], options: Options & { taskQueue: string; args: [StartInput<Type>] }] {
  // The SDK takes a workflow's name in place of its function, and infers the result's type only from a function's type.
  return [
    type as unknown as Workflows[Type],
    { ...(options as Options), taskQueue: TASK_QUEUE, args: [input] },
  ];
}
