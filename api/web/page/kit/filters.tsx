/** Controls whose values are in the URL's query. */
import type { ComponentChildren, JSX } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { changeQuery, place } from '../data/navigation';

interface FilterProps {
  name: string;
  label: string;
}

/** Another filter makes another list, which starts at its first page. */
export function setFilter(name: string, value: string): void {
  changeQuery({ [name]: value, offset: undefined, page: undefined });
}

export function Filters({ children }: { children: ComponentChildren }): JSX.Element {
  return (
    <div class="filters" role="search">
      {children}
    </div>
  );
}

/** Folded away until the user asks for them, or the URL has one of `names`. */
export function MoreFilters({
  names,
  children,
}: {
  names: string[];
  children: ComponentChildren;
}): JSX.Element {
  const { query } = place.use();
  const isUsed = names.some((name) => query[name]);
  const [isOpen, setOpen] = useState(isUsed);
  return (
    <>
      <button
        aria-expanded={isOpen || isUsed}
        disabled={isUsed}
        onClick={() => {
          setOpen(!isOpen);
        }}
      >
        More filters
      </button>
      {(isOpen || isUsed) && <div class="filters more">{children}</div>}
    </>
  );
}

interface TextFilterProps extends FilterProps {
  placeholder?: string;
  /** Filters at each key. Otherwise it waits for Enter, since the server would refuse half a name. */
  eager?: boolean;
}

export function TextFilter({ name, label, placeholder = label, eager }: TextFilterProps): JSX.Element {
  const applied = place.use().query[name] ?? '';
  const [text, setText] = useState(applied);
  useLayoutEffect(() => {
    setText(applied);
  }, [applied]);
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={placeholder}
      autocapitalize="none"
      spellcheck={false}
      maxLength={300}
      value={text}
      onInput={({ currentTarget: { value } }) => {
        setText(value);
        if (eager ?? value === '') setFilter(name, value);
      }}
      onChange={({ currentTarget: { value } }) => {
        if (value !== applied) setFilter(name, value);
      }}
    />
  );
}

/** `choices` has the label of each value. That of '' is the default's. */
export function ChoiceFilter({
  name,
  label,
  choices,
}: FilterProps & { choices: Record<string, string> }): JSX.Element {
  const value = place.use().query[name] ?? '';
  // A link may hold a value that is not among the choices, and the control must not then show another.
  const all = Object.hasOwn(choices, value) ? choices : { ...choices, [value]: value };
  return (
    <select
      aria-label={label}
      value={value}
      onChange={({ currentTarget }) => {
        setFilter(name, currentTarget.value);
      }}
    >
      {Object.entries(all).map(([each, text]) => (
        <option key={each} value={each}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function DayFilter({ name, label, fallback = '' }: FilterProps & { fallback?: string }): JSX.Element {
  const value = place.use().query[name] ?? fallback;
  return (
    <label class="day">
      {label}
      <input
        type="date"
        value={value}
        onChange={({ currentTarget }) => {
          setFilter(name, currentTarget.value);
        }}
      />
    </label>
  );
}
