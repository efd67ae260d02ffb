import { BeachheadError } from '../../model/errors';
import type { InputOf } from '../../model/operations/table';
import type { Services } from '../services';

export async function readLog(
  { fleet, operations }: Services,
  request: InputOf<'collectLogs'>,
): Promise<{ log: string; next?: string }> {
  const { slot, next } = await operations.run('collectLogs', request);
  const log = String(await fleet.slots.take(slot));
  if (request.since === undefined || next !== undefined) return { log, next };
  throw new BeachheadError(
    'Conflict',
    `The worker of ${request.name} is too old to read its log from a time. Run "beachhead upgrade ${request.name}".`,
  );
}
