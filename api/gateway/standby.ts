/** The connection that an idle site holds in place of polls. Its only orders are to make other calls. */
import { BeachheadError } from '../../model/errors';
import { STANDBY_PATH } from '../../model/sites/standby';
import type { Services } from '../../services/services';
import { leaveUnread } from '../conventions';
import type { Callers } from './callers';
import type { GatewayRoutes } from './routes';

const LONGEST_WORD = 100;

export function standbyRoutes(app: GatewayRoutes, { presence }: Services, callers: Callers): void {
  void app.register((standby: GatewayRoutes, _, done) => {
    standby.addContentTypeParser('application/octet-stream', leaveUnread);
    standby.post(STANDBY_PATH, async (request, reply) => {
      const caller = await callers.identify(request, 'site');
      const { raw: input } = request;
      const { raw: output } = reply;
      if (input.destroyed) throw new BeachheadError('Unavailable', 'The connection has ended.');
      reply.hijack();
      const close = (): void => {
        output.destroy();
      };
      const { onBeat, onClose } = presence.standby.attach({
        identity: caller,
        close,
        // A site that does not read must not make its orders pile up here.
        send: (order) => {
          if (!output.write(`${order}\n`)) close();
        },
      });
      output.once('close', onClose);

      let line = '';
      const read = async (): Promise<void> => {
        for await (const piece of input.setEncoding('latin1') as AsyncIterable<string>) {
          const words = (line + piece).split('\n');
          line = words.pop() ?? '';
          if (line.length > LONGEST_WORD || (await callers.isOutOfDate(caller))) return;
          const newest = words.at(-1);
          if (newest !== undefined) onBeat(newest);
        }
      };
      read().then(close, close);
    });
    done();
  });
}
