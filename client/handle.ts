import { setTimeout } from 'node:timers/promises';
import { BeachheadError, hasCode, isErrorCode } from '../model/errors';
import type { Method } from '../model/operations/routes';
import type { OperationDetail } from '../model/views';

const LONGEST_OUTAGE = 5 * 60_000;

interface Api {
  request<Answer>(method: Method, path: string): Promise<Answer>;
}

export interface Following {
  /** Ends the wait, and leaves the operation running. */
  signal?: AbortSignal;
  /** Is given the operation each time that it has been read. */
  onProgress?: (operation: OperationDetail) => void | Promise<void>;
  /** Is called when the server stops answering. The wait goes on for five minutes. */
  onOutage?: (error: BeachheadError) => void;
}

/** An operation has failed or was cancelled. If only some of its targets failed, `result` says how each fared. */
export class OperationFailed extends BeachheadError {
  readonly result: unknown;

  constructor(readonly operation: OperationDetail) {
    const { code, message = `${operation.id} has ended: ${operation.state}.` } = operation.error ?? {};
    super(isErrorCode(code) ? code : 'Internal', message);
    this.result = operation.result;
  }
}

export class OperationHandle<Result> {
  /** `subject` is the operation's id, or the result of a request that left nothing to do. */
  constructor(
    private readonly api: Api,
    private readonly subject: string | { result: unknown },
  ) {}

  /** Absent only if `applyFleet` found nothing to change, and so started nothing. */
  get id(): string | undefined {
    return typeof this.subject === 'string' ? this.subject : undefined;
  }

  /** Its state and its steps so far. */
  async describe(): Promise<OperationDetail> {
    return this.api.request('GET', this.path());
  }

  /** Lets an operation go on that waits for approval, such as a recovery. */
  async approve(): Promise<void> {
    await this.api.request('POST', `${this.path()}/approve`);
  }

  async cancel(): Promise<void> {
    await this.api.request('POST', `${this.path()}/cancel`);
  }

  /** Waits for its result. Throws `OperationFailed` if it fails, even in part. */
  async result(following?: Following): Promise<Result> {
    if (typeof this.subject !== 'string') return this.subject.result as Result;
    const operation = await this.ended(following);
    if (operation.state !== 'done') throw new OperationFailed(operation);
    return operation.result as Result;
  }

  /** Waits for it to end, in whatever state. It keeps asking through a restart of the server. */
  async ended({ signal, onProgress, onOutage }: Following = {}): Promise<OperationDetail> {
    let seen = '';
    let lastChange = Date.now();
    let outageBegan: number | undefined;
    for (;;) {
      const operation = await this.describe().catch((error: unknown) => {
        if (!hasCode(error, 'Unavailable')) throw error;
        if (outageBegan === undefined) onOutage?.(error as BeachheadError);
        if (Date.now() - (outageBegan ??= Date.now()) > LONGEST_OUTAGE) throw error;
      });
      if (operation) {
        outageBegan = undefined;
        await onProgress?.(operation);
        if (operation.state !== 'running') return operation;
        const steps = JSON.stringify(operation.steps);
        if (steps !== seen) lastChange = Date.now();
        seen = steps;
      }
      await setTimeout(Math.min(150 + (Date.now() - lastChange) / 10, 3000), undefined, { signal });
    }
  }

  private path(): string {
    if (this.id === undefined)
      throw new BeachheadError('NotFound', 'There was nothing to change, so no operation was started.');
    return `/operations/${encodeURIComponent(this.id)}`;
  }
}
