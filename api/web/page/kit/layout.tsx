import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useId, useLayoutEffect, useRef } from 'preact/hooks';
import { addressOf } from '../data/addresses';
import { place } from '../data/navigation';
import { State } from './marks';

export interface HeadingProps {
  title: string;
  state?: string;
  /** The list that the page belongs to. */
  under?: [label: string, address: string];
  about?: ComponentChildren;
  /** Its buttons. */
  children?: ComponentChildren;
}

/** It takes the focus, so that a keyboard and a screen reader start at the top of each new page. */
export function Heading({ title, state, under, about, children }: HeadingProps): JSX.Element {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${title} · Beachhead`;
  }, [title]);
  // A plain effect runs after the paint, and would take the focus from a field that is already in use.
  useLayoutEffect(() => {
    heading.current?.focus();
    scrollTo(0, 0);
  }, []);
  return (
    <div class="heading">
      <div>
        {under && (
          <a class="under" href={under[1]}>
            {under[0]}
          </a>
        )}
        <h1 ref={heading} tabIndex={-1}>
          {title} {state && <State of={state} />}
        </h1>
        {about && <p class="quiet">{about}</p>}
      </div>
      <div class="buttons">{children}</div>
    </div>
  );
}

interface CardProps {
  title: string;
  /** Beside the title. */
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, aside, children }: CardProps): JSX.Element {
  const id = useId();
  return (
    <section class="card" aria-labelledby={id}>
      <header>
        <h2 id={id}>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

/** Leaves out a fact that has no value. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): JSX.Element {
  const given = Object.entries(of).filter(
    ([, value]) => value !== undefined && value !== '' && value !== false,
  );
  return (
    <dl class="facts">
      {given.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** The first is the default. A tab that is false is left out. */
export function Tabs({ of }: { of: Record<string, JSX.Element | false> }): JSX.Element {
  const { page, name, query } = place.use();
  const tabs = Object.entries(of)
    .filter(([, content]) => content)
    .map(([label, content], index) => ({ label, content, tab: index > 0 ? label.toLowerCase() : undefined }));
  const open = tabs.find(({ tab }) => tab === query.tab) ?? tabs[0];
  return (
    <>
      <nav class="tabs" aria-label="Sections">
        {tabs.map(({ label, tab }) => (
          <a key={label} href={addressOf(page, name, { tab })} aria-current={label === open?.label && 'page'}>
            {label}
          </a>
        ))}
      </nav>
      <div class="stack" key={open?.label}>
        {open?.content}
      </div>
    </>
  );
}
