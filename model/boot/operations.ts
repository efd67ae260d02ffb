import { z } from 'zod';
import { entry, warnings } from '../operations/entry';
import { fqdn } from '../values/names';
import { describeSync, proxySync, publishedTree, syncRequest } from './sync';

export const BOOT_OPERATIONS = {
  cobblerSync: entry({
    description: "Bring Cobbler's boot files to the proxies",
    input: syncRequest.prefault({}),
    result: publishedTree
      .pick({ snapshot: true, files: true, bytes: true })
      .extend({ proxies: z.array(proxySync), warnings }),
    summary: describeSync,
    subject: ({ fqdns }) => ({ proxy: fqdns?.[0] }),
    route: 'POST /cobbler-syncs',
    form: syncRequest,
    command: 'cobbler sync',
  }),
  catchUpBootFiles: entry({
    description: 'Bring the newest boot files to a proxy when it is back',
    input: z.strictObject({ fqdn }),
    result: z.void(),
    summary: ({ fqdn }) => `Catch ${fqdn} up`,
    subject: ({ fqdn }) => ({ proxy: fqdn }),
    unlisted: true,
  }),
};
