import type { z } from 'zod';
import type { Operation } from '../../model/operations/entry';
import { parseInput } from '../../model/values/parse';
import { Runbook } from './runbook';

/** Makes the workflow for an entry of the table. Anyone can start a workflow with any JSON or none, so it parses its input. */
export function operation<Input extends z.ZodType, Result extends z.ZodType>(
  entry: Operation<Input, Result>,
  body: (input: z.output<Input>, run: Runbook) => Promise<z.output<Result>>,
): (input: unknown) => Promise<z.output<Result>> {
  return async (given = {}) => {
    const input = parseInput(entry.input, given);
    const run = new Runbook();
    if (entry.summary) run.begin(entry.summary(input), entry.subject?.(input));
    return body(input, run);
  };
}
