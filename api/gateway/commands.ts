/** The calls of the process that runs a command on a node. */
import { finished } from 'node:stream';
import { z } from 'zod';
import { sealFor } from '../../adapters/pki/sealing';
import { CommandRecords } from '../../adapters/store/commands';
import { pause } from '../../adapters/system/waiting';
import { randomId } from '../../model/certificates/identity';
import { MAX_BYTES } from '../../model/limits';
import { commandId, commandReport } from '../../model/nodes/commands';
import { SECOND } from '../../model/values/quantities';
import { claimCommand, mustStop, requireClaim, takeReport } from '../../services/nodes/access/command-claims';
import type { Services } from '../../services/services';
import type { Callers } from './callers';
import type { GatewayRequest, GatewayRoutes } from './routes';

const PATH = '/v1/commands/:id/runners/:runner';
const HOLD_FOR = 50 * SECOND;
const LOOK_EVERY = 2 * SECOND;

export function commandRoutes(app: GatewayRoutes, { fleet }: Services, callers: Callers): void {
  const params = z.object({ id: commandId, runner: randomId });

  app.put(PATH, { schema: { params } }, async (request, reply) => {
    const { name: node, certificate } = await callers.identify(request, 'node');
    const { id, runner } = request.params;
    const order = await claimCommand(fleet, new CommandRecords(fleet, id), { node, runner });
    return reply
      .type('application/octet-stream')
      .send(sealFor(certificate, Buffer.from(JSON.stringify(order))));
  });

  /** A long poll, which is answered early if the command must stop. */
  app.get(`${PATH}/stop`, { schema: { params } }, async (request, reply) => {
    const caller = await callers.identify(request, 'node');
    const { id, runner } = request.params;
    const records = new CommandRecords(fleet, id);
    await requireClaim(records, { node: caller.name, runner });
    const { token } = await records.request();
    const left = new AbortController();
    finished(reply.raw, left.abort.bind(left));
    for (let held = 0; held < HOLD_FOR && !left.signal.aborted; held += LOOK_EVERY) {
      if ((await fleet.revocations.has(caller)) || (await mustStop(fleet, records, caller.name, token)))
        return { stop: true };
      await pause(LOOK_EVERY, left.signal);
    }
    return { stop: false };
  });

  app.post(
    `${PATH}/report`,
    {
      schema: { params, body: commandReport },
      // Two streams, in Base64.
      bodyLimit: 3 * MAX_BYTES.commandOutput,
      // Before the body is read, so that an anonymous client cannot make the server parse a large one.
      onRequest: async (request: GatewayRequest): Promise<void> => {
        await callers.identify(request, 'node');
      },
    },
    async (request) => {
      const { name: node } = await callers.identify(request, 'node');
      const { id, runner } = request.params;
      await takeReport(new CommandRecords(fleet, id), { node, runner }, request.body);
      return {};
    },
  );
}
