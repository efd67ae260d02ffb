/** Every operation, once. Routes, OpenAPI, the client, the workflow bundle and the manual's table follow from this. */
import type { z } from 'zod';
import { BOOT_OPERATIONS } from '../boot/operations';
import { CERTIFICATE_OPERATIONS } from '../certificates/operations';
import { CLUSTER_OPERATIONS } from '../clusters/operations';
import { FLEET_OPERATIONS } from '../fleet/operations';
import { HEALTH_OPERATIONS } from '../health/operations';
import { NODE_OPERATIONS } from '../nodes/operations';
import { PROXY_OPERATIONS } from '../proxies/operations';
import type { Accepted } from '../views';
import type { Operation } from './entry';

/**
 * Each subject has a module of its own, so that a workflow can import only its part: every run of a workflow evaluates
 * all the modules that it imports.
 */
export const OPERATIONS_BY_SUBJECT = {
  nodes: NODE_OPERATIONS,
  proxies: PROXY_OPERATIONS,
  boot: BOOT_OPERATIONS,
  certificates: CERTIFICATE_OPERATIONS,
  clusters: CLUSTER_OPERATIONS,
  fleet: FLEET_OPERATIONS,
  health: HEALTH_OPERATIONS,
};

const TABLE = {
  ...NODE_OPERATIONS,
  ...PROXY_OPERATIONS,
  ...BOOT_OPERATIONS,
  ...CERTIFICATE_OPERATIONS,
  ...CLUSTER_OPERATIONS,
  ...FLEET_OPERATIONS,
  ...HEALTH_OPERATIONS,
};

type Table = typeof TABLE;

export type OperationType = keyof Table;
export const OPERATIONS: Record<OperationType, Operation> = TABLE;
export const OPERATION_TYPES = Object.keys(TABLE) as OperationType[];

export type InputOf<Type extends OperationType> = z.output<Table[Type]['input']>;
export type ResultOf<Type extends OperationType> = z.output<Table[Type]['result']>;

/** A workflow parses its input, so a caller may pass either the raw form or the parsed one. */
export type StartInput<Type extends OperationType> = z.input<Table[Type]['input']> | InputOf<Type>;

export type RoutedType = {
  [Type in OperationType]: Table[Type] extends { route: string } ? Type : never;
}[OperationType];

export type FormOf<Type extends RoutedType> = Table[Type] extends { form: infer Form }
  ? z.output<Form>
  : InputOf<Type>;

/** An entry's `form` and `answer` are also a plain `ZodObject`, whose index signature would let a misspelt field compile. */
type NamedFields<Value> = { [Field in keyof Value as string extends Field ? never : Field]: Value[Field] };

/** What a program gives to a route, before it is parsed. */
export type RequestOf<Type extends RoutedType> = NamedFields<
  z.input<Table[Type] extends { form: infer Form } ? Form : Table[Type]['input']>
> &
  object;

/** The types that may be started in Temporal itself. The others rely on what the API prepares for them. */
export type StartableType = {
  [Type in OperationType]: Table[Type] extends { command: string } ? Type : never;
}[OperationType];

export type AnswerOf<Type extends RoutedType> = Table[Type] extends { answer: infer Answer }
  ? NamedFields<z.output<Answer>>
  : Accepted;
