import type { ControlActivities } from '../../activities/control';
import { FLEET_OPERATIONS } from '../../model/fleet/operations';
import type { Collected } from '../../model/fleet/retention';
import { operation } from '../lib/operation';
import { READING_ALL } from '../lib/server-calls';

/** Deletes from the store what has been out of use for longer than the settings keep it. A Schedule runs it daily. */
export const collectGarbage = operation(FLEET_OPERATIONS.collectGarbage, async (_, run) => {
  const collect = (
    label: string,
    step: (server: ControlActivities) => Promise<Collected>,
  ): Promise<Collected> =>
    run.onServer(
      label,
      async (server, { endAs }) => {
        const collected = await step(server);
        if (collected.count === 0)
          endAs('skipped', collected.warnings.length > 0 ? 'see the warnings' : 'there are none');
        return collected;
      },
      READING_ALL,
    );

  const images = await collect('Delete old images', (server) => server.collectImages());
  const revocations = await collect('Delete expired revocations', (server) => server.collectRevocations());
  const audit = await run.onServer(
    'Delete old audit entries and events',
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
