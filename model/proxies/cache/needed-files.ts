/** The files that a warming fetches. All paths here are decoded. */
import type { ListedFile } from './listings';

/** One content, and the paths at which clients ask for it. It is fetched from the first that the parent has. */
export interface Form extends ListedFile {
  paths: string[];
}

export interface NeededFile {
  /** Its compressions, in the order in which clients try them. The first that the parent has is fetched. */
  forms: Form[];
  /** Many mirrors leave it out, and their clients do not ask for it or do without it. */
  optional?: boolean;
}

/** A path with no "." or ".." in it, and no final slash. The root is the empty text. */
export function joined(folder: string, location: string): string {
  const names: string[] = [];
  for (const name of `${folder}/${location}`.split('/')) {
    if (name === '..') names.pop();
    else if (name !== '' && name !== '.') names.push(name);
  }
  return names.map((name) => `/${name}`).join('');
}
