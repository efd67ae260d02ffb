import { BeachheadError } from '../../model/errors';
import { PROXY_OPERATIONS } from '../../model/proxies/operations';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import { asNode } from '../lib/site-calls';
import { withSlot } from '../lib/slots';
import { clearFrom } from './steps/revisions';

/** Puts on record a proxy that the store lacks, as after a restore. Nothing at the site is restarted. */
export const adoptProxy = operation(PROXY_OPERATIONS.adoptProxy, async ({ fqdn }, run) => {
  return holding(run, { kind: 'proxy', name: fqdn }, 'wait', () =>
    withSlot(async (slot) => {
      const { node, formerNode } = await run.onServer('Find where it runs', (server) =>
        server.grantCopySlot({ fqdn, slot }),
      );
      run.concerns({ node });
      const uploaded = await run.ifOnline(asNode(node), `Get the copy of its record from ${node}`, (site) =>
        site.uploadRecordCopy({ fqdn, slot }).then(() => true),
      );
      if (!uploaded)
        throw new BeachheadError('Unavailable', `${node} did not answer. Try again when it is online.`);
      const view = await run.onServer("Write the proxy's record", (server) =>
        server.recordCopy({ fqdn, slot, node }),
      );
      return {
        ...view,
        warnings: formerNode === undefined || formerNode === node ? [] : await clearFrom(run, formerNode),
      };
    }),
  );
});
