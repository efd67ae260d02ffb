/** Components that all pages share. Text from users and sites is passed as children, so it is never parsed as HTML. */
import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useLayoutEffect, useId, useRef } from 'preact/hooks';
import { formatTime } from '../../../model/values/text';
import type { OperationView } from '../../../model/views';
import { addressOf, download, useAction, useLive, type Action } from './api';

interface Parent {
  children?: ComponentChildren;
}

const MINUTE = 60_000;
const HOUR = 3_600_000;
const DAY = 86_400_000;
const GOOD = ['ok', 'member', 'done'];
const NEUTRAL = ['unknown', 'joining', 'running', 'cancelled'];
const relative = new Intl.RelativeTimeFormat('en', { numeric: 'always' });

/** It takes the focus, so that a keyboard and a screen reader start at the top of each new page. */
export function Title({ children, state }: { children: string; state?: string }): JSX.Element {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${children} · Beachhead`;
  }, [children]);
  // A plain effect runs after the paint, and would take the focus from a field that is already in use.
  useLayoutEffect(() => heading.current?.focus(), []);
  return (
    <h1 ref={heading} tabIndex={-1}>
      {children} {state && <State of={state} />}
    </h1>
  );
}

export function State({ of }: { of: string }): JSX.Element {
  return (
    <span
      class={`state ${GOOD.includes(of) ? 'good' : NEUTRAL.includes(of) ? '' : of === 'degraded' ? 'warning' : 'bad'}`}
    >
      {of.replace('-', ' ')}
    </span>
  );
}

export function When({ at }: { at: string | undefined }): JSX.Element {
  if (at === undefined) return <>–</>;
  const ahead = Date.parse(at) - Date.now();
  const [unit, length] =
    Math.abs(ahead) > 2 * DAY
      ? (['day', DAY] as const)
      : Math.abs(ahead) > 2 * HOUR
        ? (['hour', HOUR] as const)
        : (['minute', MINUTE] as const);
  return (
    <time dateTime={at} title={formatTime(at)}>
      {Math.abs(ahead) < MINUTE ? 'just now' : relative.format(Math.round(ahead / length), unit)}
    </time>
  );
}

export function Problem({ children }: Parent): JSX.Element | null {
  return children ? (
    <p class="problem" role="alert">
      {children}
    </p>
  ) : null;
}

export function Notes({ of }: { of: string[] | undefined }): JSX.Element {
  return (
    <>
      {of?.map((note) => (
        <p class="note" key={note}>
          {note}
        </p>
      ))}
    </>
  );
}

export function Link({ kind, name }: { kind: string; name: string }): JSX.Element {
  return <a href={addressOf(kind, name)}>{name}</a>;
}

/** A button that downloads a file from the API. */
export function Download({ path, children }: Parent & { path: string }): JSX.Element {
  const { busy, error, run } = useAction();
  const start = (): void => {
    run(() => download(path));
  };
  return (
    <>
      <button aria-disabled={busy} onClick={start}>
        {children}
      </button>
      <Problem>{error}</Problem>
    </>
  );
}

/** Leaves out a fact that has no value. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): JSX.Element {
  const given = Object.entries(of).filter(([, value]) => value !== undefined && value !== '');
  return (
    <dl>
      {given.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** On a phone each row becomes a card, whose cells are named by `data-label`. */
export function Table({
  head,
  rows,
  empty,
}: {
  head: string[];
  rows: [key: string, ...ComponentChildren[]][];
  empty: string;
}): JSX.Element {
  if (rows.length === 0) return <p class="quiet">{empty}</p>;
  return (
    <table>
      <thead>
        <tr>
          {head.map((name) => (
            <th key={name} scope="col">
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(([key, ...cells]) => (
          <tr key={key}>
            {cells.map((cell, index) => (
              <td key={index} data-label={head[index]}>
                {cell ?? '–'}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function History({ filter }: { filter: Record<string, string> }): JSX.Element {
  const { value, error } = useLive<OperationView[]>(
    `/operations?${String(new URLSearchParams(filter))}`,
    5000,
  );
  const rows = value?.map(
    ({ id, summary, type, state, shortfall, startedAt }): [string, ...ComponentChildren[]] => [
      id,
      <a href={addressOf('operation', id)}>{summary ?? type}</a>,
      <>
        <State of={state} />
        {shortfall && <small>{shortfall}</small>}
      </>,
      <When at={startedAt} />,
    ],
  );
  return (
    <>
      <Problem>{error}</Problem>
      {rows && (
        <Table head={['Operation', 'State', 'Started']} rows={rows} empty="Temporal has no history of any." />
      )}
    </>
  );
}

interface FieldProps {
  label: string;
  name: string;
  hint?: string;
  type?: 'text' | 'password' | 'file' | 'checkbox';
  required?: boolean;
  multiple?: boolean;
  choices?: string[];
}

export function Field({ label, hint, choices, type = 'text', ...rest }: FieldProps): JSX.Element {
  const id = useId();
  const list = `${id}-choices`;
  // Only a text field can suggest choices.
  const kind: JSX.IntrinsicElements['input'] = type === 'text' ? { type, list: choices && list } : { type };
  return (
    <div class={`field ${type}`}>
      <label for={id}>{label}</label>
      <input
        {...rest}
        {...kind}
        id={id}
        aria-describedby={hint && `${id}-hint`}
        autocapitalize="none"
        autocomplete="off"
        spellcheck={false}
      />
      {choices && (
        <datalist id={list}>
          {choices.map((choice) => (
            <option key={choice} value={choice} />
          ))}
        </datalist>
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

/** If the server refuses the form, what was typed stays in place. */
export function Form({
  action,
  verb,
  onSubmit,
  children,
}: Parent & { action: Action; verb: string; onSubmit: (form: FormData) => Promise<unknown> }): JSX.Element {
  const submit = (event: Event): void => {
    event.preventDefault();
    const form = new FormData(event.target as HTMLFormElement);
    action.run(() => onSubmit(form));
  };
  return (
    <form onSubmit={submit}>
      {children}
      <Problem>{action.error}</Problem>
      <button class="primary" aria-disabled={action.busy}>
        {verb}
      </button>
    </form>
  );
}

export function typed(form: FormData, name: string): string | undefined {
  const value = form.get(name);
  return (typeof value === 'string' && value.trim()) || undefined;
}

export function labelsOf(labels: Record<string, string>): string {
  return Object.entries(labels)
    .map((label) => label.join('='))
    .join(', ');
}
