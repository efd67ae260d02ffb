import type { JSX } from 'preact';
import { may } from '../data/session';
import { placeOfCommand } from './command-places';

/** A message from the server. Each command in it becomes a link, if the page can do the same for this user. */
export function Prose({ of }: { of: string }): JSX.Element {
  const parts = of.split(/"(beachhead [^"\n]+)"/).map((part, index) => {
    if (index % 2 === 0) return part;
    const place = placeOfCommand(part);
    return place && may(place.route) ? (
      <a key={index} href={place.address} title={part}>
        {place.label}
      </a>
    ) : (
      <code key={index}>{part}</code>
    );
  });
  return <>{parts}</>;
}
