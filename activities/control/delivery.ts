/** Steps on an engine that the server reaches by itself, for `node add --engine`. */
import { addAbortSignal } from 'node:stream';
import { cancellationSignal } from '@temporalio/activity';
import type { Engine } from '../../adapters/engine/engine';
import { remoteEngine } from '../../adapters/engine/remote';
import { awaitJoinStatus, deliverToken, ensureWorker } from '../../adapters/engine/worker-container';
import { imageObject } from '../../adapters/store/images';
import { BeachheadError } from '../../model/errors';
import { formatToken } from '../../model/join-token';
import type { NodeName } from '../../model/names';
import type { ControlParts } from './parts';

export interface EngineTarget {
  engine: string;
  engineSecret?: string;
}

export const deliveryActivities = ({ fleet, invitations }: ControlParts) => {
  const onEngine = async <Value>(
    target: EngineTarget,
    use: (engine: Engine) => Promise<Value>,
  ): Promise<Value> => {
    const credentials =
      target.engineSecret && (await fleet.secrets.reveal('engineSecret', target.engineSecret));
    const engine = await remoteEngine(target.engine, credentials);
    return use(engine).finally(engine.close);
  };

  return {
    async startWorker(target: EngineTarget): Promise<void> {
      const { reference, archive } = await fleet.images.require('node');
      await onEngine(target, async (engine) => {
        if (!(await engine.hasImage(reference))) {
          const stream = archive && (await fleet.store.open(imageObject(archive.digest)))?.content;
          await (stream
            ? engine.loadImage(addAbortSignal(cancellationSignal(), stream))
            : engine.pullImage(reference));
        }
        await ensureWorker(engine, reference);
      });
    },

    /** Puts an attempt's secret in the worker's volume. Returns the worker's words if it is refused. */
    deliverSecret(
      order: EngineTarget & { name: NodeName; invitation: string; attempt: number },
    ): Promise<string | undefined> {
      return onEngine(order, async (engine) => {
        await deliverToken(
          engine,
          formatToken(
            await invitations.token(await fleet.requireNode(order.name), order.invitation, order.attempt),
          ),
        );
        const { state, code, message } = await awaitJoinStatus(
          engine,
          (seen) => seen.state !== 'delivered',
          cancellationSignal(),
        );
        if (state === 'retrying')
          throw new BeachheadError(code === 'WrongClock' ? code : 'Unavailable', message);
        return state === 'refused' ? message : undefined;
      });
    },
  } as const;
};
