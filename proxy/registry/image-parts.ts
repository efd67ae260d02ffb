/** Reads images' manifests for a warming, and lists all that a pull of them needs. */
import { createReadStream } from 'node:fs';
import { discard } from '../../adapters/system/http-client';
import { readCapped } from '../../adapters/system/streams';
import { invalid } from '../../model/errors';
import { blobsOf, manifestIn, manifestsFor, MAX_MANIFEST_SIZE } from '../../model/proxies/registry/manifests';
import { isDigest, locateImage, notMirrored, readImageName } from '../../model/proxies/registry/requests';
import type { Answer } from '../cache/fetcher';
import { fileOf, type Entry, type Store } from '../cache/store';
import { UnusableDownload, type Background } from '../cache/transfer';
import { Refusal, type ImagePart } from '../cache/warm-files';
import { NotTheContent, type Pull } from './access';
import { pathOf, type Content } from './contents';
import type { ExchangeParts } from './exchange';
import { Denied, RegistryError } from './refusals';

/** A registry could otherwise keep a warming reading indexes of indexes for ever. */
const MAX_MANIFESTS = 500;

export interface ImageJob {
  images: string[];
  architectures: string[] | undefined;
  /** The job's token, if no parent is meant by it. */
  login: string | undefined;
  isOwnName: (hostname: string) => boolean;
  background: Background;
}

export class ImageParts {
  /** By path, so that a layer that several images share is counted once. */
  private readonly found = new Map<string, { size: number; finders: Map<string, ImagePart['find']> }>();

  constructor(
    private readonly parts: ExchangeParts & { store: Store },
    private readonly job: ImageJob,
  ) {}

  async list(): Promise<ImagePart[]> {
    const { fqdn, sources } = this.parts;
    const { images, login, isOwnName, background } = this.job;
    const pulls = images.map((image) => {
      const name = readImageName(image);
      const located = name && locateImage(sources, name, isOwnName);
      if (!located) throw invalid(notMirrored(fqdn, image));
      const { registry: source, repository } = located;
      return { image, reference: name.reference, pull: { source, repository, login, background } };
    });
    const takers = pulls
      .map(({ pull }) => pull.source)
      .filter(({ storedLogin }) => storedLogin === undefined);
    if (login !== undefined && new Set(takers.map(({ origin }) => origin)).size > 1)
      throw invalid(
        "tokenSecret: would go to several registries. Warm each registry's images by themselves.",
      );

    for (const { image, reference, pull } of pulls)
      await this.addImage(image, pull, reference).catch(refusedFor(image));
    return [...this.found].map(([path, { size, finders }]) => ({
      forms: [{ location: path, paths: [path], size }],
      find: async (method) => {
        let entry: Entry | undefined;
        for (const find of finders.values()) entry = await find(method);
        return entry;
      },
    }));
  }

  private async addImage(image: string, pull: Pull, reference: string): Promise<void> {
    const { contents } = this.parts;
    const { architectures } = this.job;
    const digests = new Set([isDigest(reference) ? reference : await this.addTag(pull, reference)]);
    for (const digest of digests) {
      const content: Content = { ...pull, kind: 'manifests', digest };
      const entry = kept(await contents.answer(content));
      const text = await readCapped(
        createReadStream(fileOf(entry)),
        MAX_MANIFEST_SIZE,
        `A manifest of ${image}`,
      );
      const manifest = manifestIn(text.toString());
      if (!manifest || digests.size > MAX_MANIFESTS)
        throw new Refusal(`Cannot read the manifests of ${image}.`);
      this.addContent(image, content, text.length);
      for (const blob of blobsOf(manifest))
        this.addContent(image, { ...pull, kind: 'blobs', digest: blob.digest }, blob.size);
      if (!manifest.manifests) continue;
      const chosen = manifestsFor(manifest.manifests, architectures);
      if (chosen.length === 0)
        throw new Refusal(
          `${image} has no image for Linux${architectures ? ` on ${architectures.join(' or ')}` : ''}.`,
        );
      for (const each of chosen) digests.add(each.digest);
    }
  }

  private async addTag(pull: Pull, tag: string): Promise<string> {
    const { tags } = this.parts;
    const { digest, answer } = await tags.resolve(pull, tag);
    kept(answer);
    const record = tags.recordOf(pull, tag);
    if (!record) throw noRoom();
    this.add(record.path, 0, pull, () => Promise.resolve(tags.recordOf(pull, tag)));
    return digest;
  }

  private addContent(image: string, content: Content, size: number): void {
    const { store, contents } = this.parts;
    this.add(pathOf(content), size, content, async (method) => {
      if (method === 'HEAD' && !store.get(pathOf(content))) return undefined;
      return contents.answer(content).then(kept).catch(refusedFor(image));
    });
  }

  private add(path: string, size: number, { repository }: Pull, find: ImagePart['find']): void {
    const part = this.found.get(path) ?? { size, finders: new Map<string, ImagePart['find']>() };
    this.found.set(path, part);
    part.finders.set(repository, find);
  }
}

function kept(answer: Answer): Entry {
  if (answer.from !== 'parent') return answer.from === 'store' ? answer.entry : answer.transfer.entry;
  discard(answer.reply);
  throw noRoom();
}

function noRoom(): Refusal {
  return new Refusal('There is no room in the cache or on its disk for a part of an image.');
}

/** An unreachable registry is still thrown as it is, for the workflow to retry. */
function refusedFor(image: string): (error: unknown) => never {
  return (error) => {
    if (!(
      error instanceof RegistryError ||
      error instanceof NotTheContent ||
      error instanceof UnusableDownload
    ))
      throw error;
    const hint =
      error instanceof Denied ? ' A private image needs a valid --registry-secret or --token-secret.' : '';
    throw new Refusal(`Cannot fetch ${image}. ${error.message}${hint}`);
  };
}
