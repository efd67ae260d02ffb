/** Ways to take something from the page: to the clipboard, or as a file. */
import type { ComponentChildren, JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { messageOf } from '../../../../model/errors';
import { Notice } from './notices';

export function Copyable({ label, text }: { label: string; text: string }): JSX.Element {
  const block = useRef<HTMLPreElement>(null);
  const [outcome, setOutcome] = useState<{ of: string; word: string }>();
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text);
      setOutcome({ of: text, word: 'Copied' });
    } catch {
      // Browsers offer no clipboard to a page that comes by plain HTTP from another host.
      if (block.current) getSelection()?.selectAllChildren(block.current);
      setOutcome({ of: text, word: 'Selected' });
    }
  };
  return (
    <div class="copyable">
      <pre ref={block} role="group" aria-label={label} tabIndex={0}>
        {text}
      </pre>
      <button type="button" aria-live="polite" onClick={() => void copy()}>
        {outcome?.of === text ? outcome.word : 'Copy'}
      </button>
    </div>
  );
}

/** The command that does the same as a form or a button. */
export function Command({ of }: { of: string }): JSX.Element {
  return (
    <div class="command">
      <small>The same in a terminal</small>
      <Copyable label="Command" text={of} />
    </div>
  );
}

/** A button that fetches something, and says why if that fails. */
export function Fetch({
  by,
  children,
}: {
  by: () => Promise<void>;
  children: ComponentChildren;
}): JSX.Element {
  const [{ busy, error }, setState] = useState<{ busy?: boolean; error?: string }>({});
  const start = (): void => {
    if (busy) return;
    setState({ busy: true });
    by().then(
      () => {
        setState({});
      },
      (thrown: unknown) => {
        setState({ error: messageOf(thrown) });
      },
    );
  };
  return (
    <>
      <button type="button" aria-disabled={busy} onClick={start}>
        {children}
      </button>
      {error && <Notice tone="bad">{error}</Notice>}
    </>
  );
}
