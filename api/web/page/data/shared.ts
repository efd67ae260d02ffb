import { useLayoutEffect, useState } from 'preact/hooks';

/** A value that lives outside any component. Those that `use` it are drawn again when it is set. */
export interface Shared<Value> {
  get(): Value;
  set(value: Value): void;
  use(): Value;
  /** Returns the function that stops listening. */
  listen(listener: () => void): () => void;
}

export function shared<Value>(initial: Value): Shared<Value> {
  let current = initial;
  const listeners = new Set<() => void>();
  const listen = (listener: () => void): (() => void) => {
    listeners.add(listener);
    return () => listeners.delete(listener);
  };
  return {
    listen,
    get: () => current,
    set(value) {
      current = value;
      for (const listener of [...listeners]) listener();
    },
    use() {
      const [, draw] = useState({ current });
      useLayoutEffect(
        () =>
          listen(() => {
            draw({ current });
          }),
        [],
      );
      return current;
    },
  };
}
