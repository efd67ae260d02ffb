/** Something that the user can do, as data. Its button, form, confirmation, requests and CLI command all follow from it. */
import type { ComponentChildren } from 'preact';
import type { Route } from '../../../../model/fleet/permissions';
import type { Field, Values } from './fields';

export interface Request {
  /** Its parameters are taken from the input and the form. */
  route: Route;
  /** What is sent whatever the form holds. */
  input?: Record<string, unknown>;
  /** The CLI's command for that input, without "beachhead". */
  words: string[];
  /** Names it among the outcomes, if the action has several requests. */
  subject?: string;
}

export interface Action<Answer = unknown> {
  /** The value of `do` in the URL while its dialog is open. */
  id: string;
  /** On the button that opens it. */
  label: string;
  /** It names what it acts on. The button that confirms it has `verb`, or else the label. */
  title: string;
  verb?: string;
  about?: string;
  /** Listed in the dialog, where the title cannot name them all. */
  names?: string[];
  destroys?: boolean;
  /** What the user must type first, where nothing can undo the action. */
  confirmWith?: string;
  fields?: Field[];
  /** What the fields hold at first. Only what differs from it is sent. */
  initial?: Values;
  /** Values that are filled in for the user, and are sent. */
  preset?: Values;
  requests: Request[];
  /** Throws to refuse what the server would accept. */
  check?(body: Record<string, unknown>): Promise<void>;
  /** Shows an answer that the user needs, such as a token. */
  show?(answer: Answer): ComponentChildren;
  /** Acts on the answer. Without this or `show`, the page goes to the operation, or says `done`. */
  after?(answer: Answer): void;
  done?: string;
}
