import { z } from 'zod';
import { entry, warnings } from '../operations/entry';
import { operationLink } from '../views';
import { applyForm, applyRequest, entryResult, MAX_FLEET_FILE_BODY, planView } from './file/changes';
import { imageRole } from './images';
import { provedBackup } from './server-backups';
import { siteOutcome, siteUpgradeRequest, upgradeForm, upgradeRun } from './upgrade';

export const FLEET_OPERATIONS = {
  applyFleet: entry({
    description: 'Apply a fleet file',
    input: applyRequest,
    result: z.object({ entries: z.array(entryResult), warnings }),
    route: 'POST /fleet/apply',
    form: applyForm,
    maxBytes: MAX_FLEET_FILE_BODY,
    answer: planView.extend({
      operation: operationLink
        .optional()
        .describe('Absent, with the status 200, if there is nothing to change'),
    }),
  }),
  upgradeFleet: entry({
    description: 'Upgrade node workers and proxies',
    input: upgradeRun,
    result: z.object({
      state: z.enum(['planned', 'done', 'halted']),
      images: z.partialRecord(imageRole, z.string().optional()),
      sites: z.array(siteOutcome),
      warnings,
    }),
    summary: () => 'Upgrade the fleet',
    route: 'POST /upgrades',
    form: upgradeForm,
    command: 'upgrade',
  }),
  upgradeSite: entry({
    description: "Upgrade one node's worker and its proxies",
    input: siteUpgradeRequest,
    result: siteOutcome,
    summary: ({ node }) => `Upgrade ${node}`,
    subject: ({ node }) => ({ node }),
  }),
  collectGarbage: entry({
    description: 'Delete old images, expired revocations, old audit entries and old events',
    input: z.object({}),
    result: z.object({ imageObjects: z.int(), revocations: z.int(), auditEntries: z.int(), warnings }),
    summary: () => 'Collect garbage',
  }),
  backUpServer: entry({
    description: 'Back up the server to where its settings say, and read the backup back',
    input: z.object({}),
    result: provedBackup.extend({ deleted: z.int().describe('How many old backups were deleted') }),
    summary: () => 'Back up the server',
    route: 'POST /server/backups',
    command: 'server backup-now',
  }),
  probe: entry({
    description: 'Show that Temporal and a control worker work together',
    input: z.object({}),
    result: z.void(),
    unlisted: true,
  }),
};
