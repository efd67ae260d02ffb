/** Steps on an engine that the server reaches by itself, for `node add --engine`. */
import { cancellationSignal } from '@temporalio/activity';
import { addAbortSignal } from 'node:stream';
import type { Engine } from '../../adapters/engine/engine';
import { factsOf } from '../../adapters/engine/facts';
import { remoteEngine } from '../../adapters/engine/remote';
import { ensureWorker, tryToken } from '../../adapters/engine/worker-container';
import { imageObject } from '../../adapters/store/images';
import { SLOT_LIFETIME } from '../../adapters/store/slots';
import { BeachheadError } from '../../model/errors';
import { blobsFor } from '../../model/fleet/images';
import { obstacleToRemoteJoin } from '../../model/nodes/engines';
import { formatToken } from '../../model/nodes/join-token';
import type { NodeName } from '../../model/values/names';
import type { Services } from '../../services/services';

export interface EngineTarget {
  engine: string;
  engineSecret?: string;
}

interface Attempt {
  name: NodeName;
  invitation: string;
  attempt: number;
}

export const deliveryActivities = ({ fleet, joinTokens }: Services) => {
  const onEngine = async <Value>(
    target: EngineTarget,
    use: (engine: Engine) => Promise<Value>,
  ): Promise<Value> => {
    const credentials =
      target.engineSecret && (await fleet.secrets.reveal('engineSecret', target.engineSecret));
    const engine = await remoteEngine(target.engine, credentials);
    return use(engine).finally(engine.close);
  };

  const tokenOf = async ({ name, invitation, attempt }: Attempt): Promise<string> =>
    formatToken(await joinTokens.token(await fleet.requireNode(name), invitation, attempt));

  return {
    async startWorker(target: EngineTarget): Promise<void> {
      const image = await fleet.images.require('node');
      const { reference } = image;
      await onEngine(target, async (engine) => {
        const facts = await factsOf(engine);
        const obstacle = obstacleToRemoteJoin(facts);
        if (obstacle !== undefined) throw new BeachheadError('EngineRefused', obstacle);
        if (!(await engine.images.has(reference))) {
          const { archive } = blobsFor(image, facts.architecture);
          const stream = archive && (await fleet.store.open(imageObject(archive.digest)))?.content;
          if (archive && !stream)
            throw new BeachheadError(
              'Corrupt',
              `The store has lost the archive of ${reference}. Run "beachhead image push".`,
            );
          await (stream
            ? engine.images.load(reference, addAbortSignal(cancellationSignal(), stream))
            : engine.images.pull(reference));
        }
        await ensureWorker(engine, reference);
      });
    },

    /** Puts an attempt's secret in the worker's volume. Returns the worker's message if the secret is refused. */
    deliverSecret(input: EngineTarget & Attempt): Promise<string | undefined> {
      return onEngine(input, async (engine) => tryToken(engine, await tokenOf(input), cancellationSignal()));
    },

    /** Puts an attempt's secret in a slot, for a manager of the host's swarm to deliver. */
    async shareSecret({
      slot,
      manager,
      ...attempt
    }: Attempt & { slot: string; manager: NodeName }): Promise<void> {
      await fleet.slots.share(slot, manager, Buffer.from(await tokenOf(attempt)), SLOT_LIFETIME);
    },
  } as const;
};
