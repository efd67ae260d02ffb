import type { ComponentChildren, JSX } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { changeQuery, place } from '../data/navigation';
import { may } from '../data/session';
import { Heading, type HeadingProps } from '../kit/layout';
import { Notice } from '../kit/notices';
import type { Action } from './action';
import { Form } from './form';

export function mayDo({ requests }: Action): boolean {
  return requests.length > 0 && requests.every(({ route }) => may(route));
}

interface ActionsProps {
  of: (Action | false | undefined)[];
  /** The id of the one that stands out. */
  primary?: string;
  /** In a table many buttons have one label, so a screen reader gets their titles. */
  inRow?: boolean;
  /** Called when the user leaves the dialog of one that has succeeded. */
  onDone?: () => void;
}

/** A button for each action that the user may do, and the dialog of the one that the URL names. */
export function Actions({ of, primary, inRow, onDone }: ActionsProps): JSX.Element {
  const { query } = place.use();
  const allowed = of.filter((action): action is Action => Boolean(action && mayDo(action)));
  const open = allowed.find(({ id }) => id === query.do);
  return (
    <>
      {allowed.map(({ id, label, title, destroys }) => (
        <button
          key={id}
          class={destroys ? 'danger' : id === primary ? 'primary' : ''}
          aria-label={inRow ? title : undefined}
          onClick={() => {
            changeQuery({ do: id });
          }}
        >
          {label}
        </button>
      ))}
      {open && <Dialog key={open.id} action={open} onDone={onDone} />}
    </>
  );
}

/** The browser keeps the focus inside a modal dialog, closes it at Escape, and then gives the focus back. */
function Dialog(props: { action: Action; onDone?: () => void }): JSX.Element {
  // A poll must not change what the user is being asked to confirm.
  const [action] = useState(props.action);
  const [outcome, setOutcome] = useState<ComponentChildren>();
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    dialog.current?.showModal();
    // With no field to fill, a stray Enter must not destroy anything.
    const first = dialog.current?.querySelector<HTMLElement>(
      `input, select, .close, ${action.destroys ? '.cancel' : '.primary'}`,
    );
    (dialog.current?.querySelector<HTMLElement>('.refusal, [aria-invalid=true]') ?? first)?.focus();
  }, [outcome]);
  const close = (): void => dialog.current?.close();
  const onClose = (): void => {
    if (place.get().query.do === action.id) changeQuery({ do: undefined });
    if (outcome) props.onDone?.();
  };
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <h2 id={id}>{action.title}</h2>
      {outcome ? (
        <>
          {outcome}
          <div class="buttons">
            <button class="close" onClick={close}>
              Close
            </button>
          </div>
        </>
      ) : (
        <>
          {action.about &&
            (action.destroys ? (
              <Notice tone="warning">{action.about}</Notice>
            ) : (
              <p class="quiet">{action.about}</p>
            ))}
          {action.names && action.names.length > 1 && (
            <p class="names" tabIndex={0}>
              {action.names.join(', ')}
            </p>
          )}
          <Form
            action={action}
            onCancel={close}
            onDone={(shown) => {
              if (shown) setOutcome(shown);
              else {
                close();
                onClose();
                props.onDone?.();
              }
            }}
          />
        </>
      )}
    </dialog>
  );
}

interface FormPageProps extends Pick<HeadingProps, 'under' | 'about'> {
  action: Action;
}

/** For an action with too many fields for a dialog. */
export function FormPage({ action, ...heading }: FormPageProps): JSX.Element {
  return (
    <div class="narrow stack">
      <Heading title={action.title} {...heading} />
      <div class="card">
        <Form action={action} />
      </div>
    </div>
  );
}
