import { ApplicationFailure, isGrpcServiceError, NamespaceNotFoundError } from '@temporalio/client';
import { BeachheadError, isErrorCode, messageOf } from '../../model/errors';

export const GRPC = {
  ok: 0,
  invalid: 3,
  notFound: 5,
  denied: 7,
  exhausted: 8,
  unavailable: 14,
  unauthenticated: 16,
};

/** Says what a failed call of Temporal's client means for the operator. */
export function explainTemporalError(error: unknown, namespace: string): BeachheadError {
  const { cause = error } = error as Error;
  if (cause instanceof ApplicationFailure && isErrorCode(cause.type))
    return new BeachheadError(cause.type, cause.message);
  const refusal = isGrpcServiceError(cause) ? cause : undefined;
  const code: number | undefined = refusal?.code;
  const said = (refusal?.details ?? '').replace(/\.$/, '');
  // A workflow that is not found has been dealt with by then, so only the namespace can be meant.
  if (error instanceof NamespaceNotFoundError || code === GRPC.notFound)
    return new BeachheadError(
      'Misconfigured',
      `Temporal has no namespace ${namespace}. Create it, or correct temporal.namespace.`,
    );
  if (code === GRPC.denied || code === GRPC.unauthenticated)
    return new BeachheadError(
      'Misconfigured',
      `Temporal refuses this server permission (${said}). Give its API key or certificate the right to write in the namespace ${namespace}.`,
    );
  if (code === GRPC.exhausted)
    return new BeachheadError(
      'RateLimited',
      `Temporal is at one of its limits (${said}). Try again, or raise that limit for the namespace ${namespace}.`,
    );
  if (code === GRPC.invalid)
    return new BeachheadError('Misconfigured', `Temporal refused the request: ${said}.`);
  return new BeachheadError('Unavailable', `Temporal did not answer: ${messageOf(cause)}`);
}
