import { FLEET_OPERATIONS } from '../../model/fleet/operations';
import { operation } from '../lib/operation';
import { READING_ALL } from '../lib/server-calls';

/** Deletes from the store what has been out of use for longer than the settings keep it. A Schedule runs it daily. */
export const collectGarbage = operation(FLEET_OPERATIONS.collectGarbage, async (_, run) => {
  const images = await run.onServer('Delete old images', (server) => server.collectImages(), READING_ALL);
  const revocations = await run.onServer(
    'Delete expired revocations',
    (server) => server.collectRevocations(),
    READING_ALL,
  );
  const audit = await run.onServer(
    'Delete old audit entries',
    (server) => server.collectAudit(),
    READING_ALL,
  );
  return {
    imageObjects: images.count,
    revocations: revocations.count,
    auditEntries: audit,
    warnings: [...images.warnings, ...revocations.warnings],
  };
});
