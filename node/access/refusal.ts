import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { unlessMissing } from '../../adapters/system/files';
import { NO_ACCESS_FILE, type HostAccess } from '../../model/nodes/access';

/** `directory` is the worker's volume, which outlives every worker. Nothing but `uninstall` removes the file. */
export async function accessOfHost(directory: string): Promise<HostAccess> {
  return (await unlessMissing(stat(join(directory, NO_ACCESS_FILE)))) ? 'refuses' : 'accepts';
}
