/** A node's check-in, and the revocation list that it keeps. */
import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import {
  checkInRequest,
  MAX_CHECK_IN_BYTES,
  MAX_REVOCATION_LIST_BYTES,
  type CheckInReply,
} from '../../model/nodes/check-in';
import { UPLINK_HEADER } from '../../model/sites/uplinks';
import { Resuming } from '../../services/fleet/resuming';
import { CheckIns } from '../../services/nodes/check-ins';
import type { Services } from '../../services/services';
import type { Callers } from './callers';
import type { GatewayRequest, GatewayRoutes } from './routes';

export function checkInRoutes(app: GatewayRoutes, { fleet, uplinks }: Services, callers: Callers): void {
  const checkIns = new CheckIns(fleet);
  const resuming = new Resuming(fleet);
  const forNodes = {
    config: { duringHold: true },
    // Authenticate before the body is read, so that an anonymous client cannot make the server parse a large one.
    onRequest: async (request: GatewayRequest): Promise<void> => {
      await callers.identifyNodeOrUnknown(request);
    },
  };

  app.post(
    '/v1/check-in',
    { ...forNodes, schema: { body: checkInRequest }, bodyLimit: MAX_CHECK_IN_BYTES },
    async (request, reply): Promise<CheckInReply> => {
      const { caller, known } = await callers.identifyNodeOrUnknown(request);
      if (known) {
        void reply.header(UPLINK_HEADER, (await uplinks.wantedBy(caller)).digest);
        return checkIns.take(caller, request.ip, request.body);
      }
      // Accept a revocation list even from an unknown node: it is sealed, so it cannot be forged, and may be the
      // newest.
      if (await checkIns.wantsListOf(request.body)) return { placements: {}, revocationList: 'upload' };
      // Not "Revoked", which makes a worker back off for a quarter of an hour, and so be slow to notice its adoption.
      throw new BeachheadError(
        'Refused',
        `The server has no record of this host as ${caller.name}. An operator can run "beachhead node adopt ${caller.name}".`,
      );
    },
  );

  app.post(
    '/v1/revocation-list',
    { ...forNodes, schema: { body: z.object({ sealed: z.string() }) }, bodyLimit: MAX_REVOCATION_LIST_BYTES },
    async (request) => {
      const { caller } = await callers.identifyNodeOrUnknown(request);
      await resuming.mergeList(caller.name, request.body.sealed);
      return {};
    },
  );

  app.get('/v1/revocation-list', async (request) => {
    await callers.identify(request, 'node');
    return fleet.revocationLists.current();
  });
}
