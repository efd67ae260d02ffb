import type { ComponentChildren, JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { invalid, messageOf } from '../../../../model/errors';
import { place } from '../data/navigation';
import { Icon } from '../kit/icon';
import { Notice } from '../kit/notices';
import { Command } from '../kit/taking';
import type { Action } from './action';
import { commandOf } from './command';
import { Control } from './control';
import { draftOf, dropDraft, keepDraft, type Draft } from './drafts';
import { faultsIn, type Fault } from './faults';
import { bodyOf, changesIn, shownFields, type Field } from './fields';
import { perform } from './performing';

interface FormProps {
  action: Action;

  /** Called once it has succeeded, with what there is to show for it. */
  onDone?: (outcome: ComponentChildren) => void;
  onCancel?: () => void;
}

const CONFIRMATION = 'confirmation';

export function Form({ action, onDone, onCancel }: FormProps): JSX.Element {
  const { fields = [], initial = {}, requests, confirmWith } = action;
  const key = `${place.get().page}/${place.get().name}/${action.id}`;
  const [draft, setDraft] = useState(() => draftOf(key));
  const [isResumed, setResumed] = useState(Object.keys(draft.values).length > 0);
  const [confirmation, setConfirmation] = useState('');
  // A fault goes away once its field is edited.
  const [edited, setEdited] = useState<string[]>([]);
  const [busy, setBusy] = useState(false);
  const form = useRef<HTMLFormElement>(null);

  const values = { ...initial, ...action.preset, ...draft.values };
  const changes = changesIn(fields, values, initial);
  const confirming: Field = { name: CONFIRMATION, label: `Type ${confirmWith ?? ''} to confirm` };
  const shown = [...shownFields(fields, values), ...(confirmWith === undefined ? [] : [confirming])];
  const faults = (draft.refusal ? faultsIn(draft.refusal, shown) : []).filter(
    ({ field = '' }) => !edited.includes(field),
  );

  const keep = (next: Draft): void => {
    keepDraft(key, fields, next);
    setDraft(next);
  };
  const discard = (): void => {
    dropDraft(key);
    setDraft({ values: {} });
    setResumed(false);
  };
  const submit = async (): Promise<void> => {
    const lacking = shown.filter(
      (field) => field.required && !changes.some((change) => change.field === field),
    );
    if (lacking.length > 0) throw invalid(lacking.map(({ name }) => `${name}: is required`).join('\n'));
    if (confirmWith !== undefined && confirmation.trim() !== confirmWith)
      throw invalid(`${CONFIRMATION}: must be ${confirmWith}, exactly`);
    const sent = { key, address: location.hash, fields, values: draft.values };
    const outcome = await perform(action, await bodyOf(changes), sent);
    discard();
    onDone?.(outcome);
  };
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    submit()
      .catch((error: unknown) => {
        const { code = 'Internal' } = error as { code?: string };
        setEdited([]);
        // A session that has ended is no fault of the form, which comes back as it was after the next sign-in.
        if (code !== 'Unauthorized')
          keep({ values: draftOf(key).values, refusal: { code, message: messageOf(error) } });
      })
      .finally(() => {
        setBusy(false);
      });
  };
  useLayoutEffect(() => {
    if (draft.refusal && form.current) showFirstFault(form.current);
  }, [draft.refusal]);

  const controlOf = (field: Field): JSX.Element => (
    <Control
      key={field.name}
      field={field}
      value={field === confirming ? confirmation : (values[field.name] ?? '')}
      initial={initial[field.name]}
      faults={messagesAt(field.name, faults)}
      onChange={(value) => {
        if (!edited.includes(field.name)) setEdited([...edited, field.name]);
        if (field === confirming) setConfirmation(value as string);
        else keep({ ...draft, values: { ...draft.values, [field.name]: value } });
      }}
    />
  );
  const groups = [...new Set(shown.flatMap(({ group }) => group ?? []))];
  return (
    <form ref={form} class="form" noValidate onSubmit={onSubmit}>
      {isResumed && (
        <Notice tone="info">
          This is what you typed earlier.{' '}
          <button type="button" class="link" onClick={discard}>
            Discard it
          </button>
        </Notice>
      )}
      {messagesAt(undefined, faults).map((message) => (
        <div key={message} class="refusal" tabIndex={-1}>
          <Notice tone="bad">{message}</Notice>
        </div>
      ))}
      {shown.filter(({ group }) => group === undefined).map(controlOf)}
      {groups.length > 0 && (
        <div class="groups">
          {groups.map((group) => (
            <details key={group}>
              <summary>
                {group}
                {changes.some(({ field }) => field.group === group) && (
                  <span class="state info">changed</span>
                )}
              </summary>
              <div class="form">{shown.filter((field) => field.group === group).map(controlOf)}</div>
            </details>
          ))}
        </div>
      )}
      <div class="buttons">
        <button class={action.destroys ? 'primary danger' : 'primary'} aria-disabled={busy}>
          {busy && <Icon of="busy" />}
          {action.verb ?? action.label}
        </button>
        {onCancel && (
          <button
            type="button"
            class="cancel"
            onClick={() => {
              discard();
              onCancel();
            }}
          >
            Cancel
          </button>
        )}
      </div>
      <Command of={requests.map(({ words }) => commandOf(words, changes)).join('\n')} />
    </form>
  );
}

function messagesAt(field: string | undefined, faults: Fault[]): string[] {
  return [...new Set(faults.filter((fault) => fault.field === field).map(({ message }) => message))];
}

/** Unfolds each group that has a fault, and brings the first fault to the middle of the screen. */
function showFirstFault(form: HTMLFormElement): void {
  const faulty = Array.from(form.querySelectorAll<HTMLElement>('.refusal, [aria-invalid=true]'));
  for (const each of faulty) each.closest('details')?.setAttribute('open', '');
  faulty[0]?.focus({ preventScroll: true });
  faulty[0]?.scrollIntoView({ block: 'center' });
}
