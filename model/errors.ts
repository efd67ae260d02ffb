/** Every error code with its HTTP status. Codes are public: programs may branch on them. */
export const STATUS_OF = {
  InvalidInput: 400,
  Unauthorized: 401,
  Refused: 403,
  Revoked: 403,
  SecretInvalid: 403,
  SecretExpired: 403,
  SecretUsed: 403,
  AwaitingApproval: 403,
  NotFound: 404,
  Conflict: 409,
  PortInUse: 409,
  WouldLoseQuorum: 409,
  RecoveryRefused: 409,
  NotManager: 409,
  Rejected: 409,
  HalfBuilt: 409,
  WrongClock: 409,
  TooLarge: 413,
  RateLimited: 429,
  Corrupt: 500,
  Internal: 500,
  Misconfigured: 500,
  JoinGaveUp: 500,
  EngineRefused: 502,
  NotServing: 502,
  ParentRefused: 502,
  CobblerFailed: 502,
  Unavailable: 503,
  DiskFull: 507,
} as const;

export type ErrorCode = keyof typeof STATUS_OF;

/** Structured details of an error, so that code never has to match on its message. */
export interface ErrorFacts {
  /** The part that is unavailable. */
  part?: 'engine' | 'store' | 'gateway';
}

/** An error whose message is written for the operator: it gives the cause and the next step. */
export class BeachheadError extends Error {
  override readonly name = 'BeachheadError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly facts: ErrorFacts = {},
  ) {
    super(message);
  }

  /** Whether the same call may succeed later with nothing changed. */
  get transient(): boolean {
    return this.code === 'Unavailable' || this.code === 'RateLimited' || this.code === 'Internal';
  }
}

export function isErrorCode(code: unknown): code is ErrorCode {
  return typeof code === 'string' && Object.hasOwn(STATUS_OF, code);
}

export function hasCode(error: unknown, ...codes: (string | number)[]): boolean {
  return codes.some((code) => (error as { code?: unknown } | null)?.code === code);
}

export function isOutageOf(part: ErrorFacts['part'], error: unknown): boolean {
  return error instanceof BeachheadError && error.facts.part === part;
}

export function messageOf(error: unknown): string {
  // A connection that failed on several addresses has an empty message of its own.
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join('; ');
  return error instanceof Error ? error.message : String(error);
}

export function noSuchNode(name: string): BeachheadError {
  return new BeachheadError(
    'NotFound',
    `There is no node named ${name}. Add it with "beachhead node add ${name}", or see "beachhead node list".`,
  );
}

export function noSuchProxy(fqdn: string): BeachheadError {
  return new BeachheadError('NotFound', `There is no proxy named ${fqdn}. See "beachhead proxy list".`);
}

export function noSuchCluster(name: string): BeachheadError {
  return new BeachheadError(
    'NotFound',
    `There is no cluster named ${name}. Make it with "beachhead cluster create", or see "beachhead cluster list".`,
  );
}

export function invalid(message: string): BeachheadError {
  return new BeachheadError('InvalidInput', message);
}

/** Returns undefined if `action` throws. */
export function attempt<Value>(action: () => Value): Value | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
