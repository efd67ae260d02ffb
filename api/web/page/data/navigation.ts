/** Where the user is. Filters, pages, tabs and open dialogs are all in the URL, so a link or a reload keeps them. */
import { addressOf, placeOf, type Query } from './addresses';
import { shared } from './shared';

export const place = shared(placeOf(location.hash));

function look(): void {
  place.set(placeOf(location.hash));
}

addEventListener('hashchange', look);

export function goTo(address: string): void {
  // Or "back" would open the dialog that has just been confirmed.
  changeQuery({ do: undefined });
  history.pushState(null, '', address);
  look();
}

/** The present address, with other values in its query. */
export function hereWith(changes: Query): string {
  const { page, name, query } = place.get();
  return addressOf(page, name, { ...query, ...changes });
}

/** Adds nothing to the browser's history, or "back" would undo a search letter by letter. */
export function changeQuery(changes: Query): void {
  history.replaceState(null, '', hereWith(changes));
  look();
}
