/** Short digests in an object's key of the names that it mentions, so that a search can skip it unread. */
import { sha256 } from '../pki/digest';

const MAX_TAGS = 10;
const TOO_MANY = 'many';

const tagOf = (name: string): string => sha256(name).slice(0, 6);

export function tagsOf(names: string[]): string[] {
  return names.length > MAX_TAGS ? [TOO_MANY] : names.map(tagOf);
}

export function mayHaveTag(tags: string[], name: string | undefined): boolean {
  return name === undefined || tags.includes(TOO_MANY) || tags.includes(tagOf(name));
}
