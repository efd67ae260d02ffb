/**
 * What has been typed into forms. It outlives a sign-in and a failed operation. All but files and passwords is also kept in
 * the tab's storage, and so outlives a reload.
 */
import { attempt } from '../../../../model/errors';
import { personal, user } from '../data/session';
import type { Refusal } from './faults';
import type { Field, Values } from './fields';

export interface Draft {
  /** Only the fields that the user has touched. */
  values: Values;
  /** Why the last attempt failed. */
  refusal?: Refusal;
}

/** A form that has started an operation. */
export interface Sent {
  key: string;
  address: string;
  fields: Field[];
  values: Values;
}

const PREFIX = 'beachhead-draft/';
const drafts = personal(() => new Map<string, Draft>());
const sent = personal(() => new Map<string, Sent>());

const itemOf = (key: string): string => `${PREFIX}${user.get() ?? ''}/${key}`;

user.listen(() => {
  const others = Object.keys(sessionStorage).filter(
    (item) => item.startsWith(PREFIX) && !item.startsWith(itemOf('')),
  );
  for (const item of others) sessionStorage.removeItem(item);
});

export function draftOf(key: string): Draft {
  const stored = attempt(() => JSON.parse(sessionStorage.getItem(itemOf(key)) ?? '') as Values);
  return drafts.get().get(key) ?? { values: stored ?? {} };
}

export function keepDraft(key: string, fields: Field[], draft: Draft): void {
  drafts.get().set(key, draft);
  const plain = fields
    .filter(({ kind, secret }) => kind !== 'password' && !secret)
    .map(({ name }) => [name, draft.values[name]] as const)
    .filter(([, value]) => typeof value === 'string');
  sessionStorage.setItem(itemOf(key), JSON.stringify(Object.fromEntries(plain)));
}

export function dropDraft(key: string): void {
  drafts.get().delete(key);
  sessionStorage.removeItem(itemOf(key));
}

export function noteSent(operation: string, form: Sent): void {
  sent.get().set(operation, form);
}

export function formThatStarted(operation: string): Sent | undefined {
  return sent.get().get(operation);
}

/** Fills the form again as it was sent, unless the user has started on it anew. */
export function restoreDraft({ key, fields, values }: Sent, refusal: Refusal | undefined): void {
  if (Object.keys(draftOf(key).values).length === 0) keepDraft(key, fields, { values, refusal });
}
