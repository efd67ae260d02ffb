/** What surrounds every page: the menu, and word of an outage. */
import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { describeRights, type Caller } from '../../../model/fleet/access';
import { formatTime } from '../../../model/values/text';
import { addressOf } from './data/addresses';
import { NoAnswer } from './data/api';
import { place } from './data/navigation';
import { may, session, signOut } from './data/session';
import { Icon } from './kit/icon';
import { Heading } from './kit/layout';
import { Announcement, Notice } from './kit/notices';
import { PAGES } from './pages';

export function Brand(): JSX.Element {
  return (
    <a class="brand" href={addressOf('')}>
      <img src="icon.svg" alt="" /> Beachhead
    </a>
  );
}

export function Outage(): JSX.Element | null {
  const { outage, caller } = session.use();
  if (!outage) return null;
  const { error, since } = outage;
  return (
    <div class="outage">
      <Notice tone="bad">
        <strong>
          {error instanceof NoAnswer ? error.message : `The server cannot work. ${error.message}`}
        </strong>{' '}
        {caller && `What you see is from before ${formatTime(since)}. `}This page keeps trying.
      </Notice>
    </div>
  );
}

export function Shell({ caller }: { caller: Caller }): JSX.Element {
  const { page: key, name } = place.use();
  const { outage } = session.use();
  const page = PAGES.get(key);
  return (
    <div class="shell">
      <Menu caller={caller} current={page?.under ?? key} />
      <main>
        <Outage />
        <div key={`${key}/${name}`} class={outage ? 'stack stale' : 'stack'}>
          {page && may(page.needs) ? (
            <page.Content name={name} />
          ) : (
            <Heading
              title={page ? 'Not allowed' : 'No such page'}
              about={
                page
                  ? `You are signed in as ${describeRights(caller)}, which does not allow this.`
                  : 'Choose one from the menu.'
              }
            />
          )}
        </div>
      </main>
      <Announcement />
    </div>
  );
}

/** On a phone it is folded away behind a button. */
function Menu({ caller, current }: { caller: Caller; current: string }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  useEffect(
    () =>
      place.listen(() => {
        setOpen(false);
      }),
    [],
  );
  return (
    <header class={isOpen ? 'menu open' : 'menu'}>
      <Brand />
      <button
        class="plain opener"
        aria-label="Menu"
        aria-expanded={isOpen}
        onClick={() => {
          setOpen(!isOpen);
        }}
      >
        <Icon of={isOpen ? 'close' : 'menu'} />
      </button>
      <nav aria-label="Menu">
        {[...PAGES].map(
          ([key, { menu, needs }]) =>
            menu &&
            may(needs) && (
              <a key={key} href={addressOf(key)} aria-current={key === current && 'page'}>
                <Icon of={menu.icon} /> {menu.label}
              </a>
            ),
        )}
      </nav>
      <div class="who">
        <p>
          {caller.name}
          <small>{describeRights(caller)}</small>
        </p>
        <button onClick={signOut}>Sign out</button>
      </div>
    </header>
  );
}
