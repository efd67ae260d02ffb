/** A repository's list of tags, or of the manifests that refer to a digest. */
import { z } from 'zod';
import { attempt } from '../../errors';

/** Some registries send all their tags at once, each with its manifest's facts. */
export const MAX_LIST_SIZE = 16 * 1024 * 1024;

/** Go writes an empty list as null. */
const entries = z.array(z.unknown()).nullable();

const LISTS = {
  'application/json': z.object({ tags: entries }),
  'application/vnd.oci.image.index.v1+json': z.object({ manifests: entries }),
};

/** The media type of a list, or nothing if the text is not one. */
export function typeOfList(text: string): string | undefined {
  const value = attempt((): unknown => JSON.parse(text));
  return Object.entries(LISTS).find(([, schema]) => schema.safeParse(value).success)?.[0];
}
