import type { Engine } from '../../adapters/engine/engine';
import { cancellationSignal } from '../../adapters/gateway/cancellation';
import type { ImageSource, LinkTerms } from '../../model/fleet/images';
import type { ImageFetcher } from '../../node/containers/image-fetcher';
import type { WorkerReplacement } from '../../node/containers/worker-replacement';

export const upgradeActivities = (engine: Engine, fetcher: ImageFetcher, replacement: WorkerReplacement) =>
  ({
    /** Returns false if the time ran out. Whatever was fetched by then is kept. */
    async prefetchImages({
      images,
      bandwidth,
      until,
    }: LinkTerms & { images: ImageSource[] }): Promise<boolean> {
      const closing = until === undefined ? [] : [AbortSignal.timeout(Math.max(0, until - Date.now()))];
      try {
        for (const image of images)
          await fetcher.fetch(image, AbortSignal.any([cancellationSignal(), ...closing]), bandwidth);
        return true;
      } catch (error) {
        if (closing.some(({ aborted }) => aborted)) return false;
        throw error;
      }
    },

    /**
     * The old worker starts the replacement. Whichever worker runs afterwards, new or old, completes the retried
     * activity.
     */
    replaceWorker(input: { attempt: string; image: string }): Promise<void> {
      return replacement.request(input);
    },

    /** Frees space, since sites have small disks. The engine keeps any image that a container uses. */
    async removeOldImages({ keep }: { keep: string[] }): Promise<void> {
      const kept = await Promise.all(keep.map((name) => engine.images.inspect(name)));
      for (const image of await engine.images.ours())
        if (!kept.some((each) => each?.Id === image.id)) await engine.images.remove(image.reference);
    },
  }) as const;
