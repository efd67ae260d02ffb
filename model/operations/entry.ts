import { z } from 'zod';
import type { Route } from '../fleet/permissions';

export interface Subjects {
  node?: string;
  proxy?: string;
  /** Only noted, and not searchable: a third search attribute would have to be registered by hand in Temporal Cloud. */
  cluster?: string;
}

/** An entry of the table of operations. Its key there is the workflow's type. */
export interface Operation<Input extends z.ZodType = z.ZodType, Result extends z.ZodType = z.ZodType> {
  /** What it does, for the API's description, the audit trail and the manual. */
  description: string;
  input: Input;
  result: Result;
  /** Its line in lists. Without this function, the code that starts the operation and the workflow each supply one. */
  summary?(input: z.output<Input>): string;
  /** What it concerns. It can be found by its node and its proxy. */
  subject?(input: z.output<Input>): Subjects;
  /** The route that starts it, from the table of permissions. Its parameters are fields of the input. */
  route?: Extract<Route, `${'POST' | 'PUT' | 'PATCH' | 'DELETE'} /${string}`>;
  /**
   * What the route takes, if that differs from the input. It may hold secrets: the API stores them, and puts only their
   * names in the input.
   */
  form?: z.ZodObject;
  maxBytes?: number;
  /** What the route answers, if that is more than a link to the operation. */
  answer?: z.ZodObject;
  /** Its CLI command. Set for operations that may also be started by hand in Temporal. */
  command?: string;
  /** Hides it from `operation list`, which status queries and parts of other operations would crowd. */
  unlisted?: true;
  /** It gives up by itself at a time that the user chose, so a long wait for a site is not reported as stuck. */
  hasDeadline?: true;
}

/** Keeps an entry's own types, and gives its functions the type of its input. */
export function entry<Input extends z.ZodType, Result extends z.ZodType, const Rest>(
  operation: Operation<Input, Result> & Rest,
): Operation<Input, Result> & Rest {
  return operation;
}

export const warnings = z.array(z.string());
