/** A site's steps run outside the SDK's process, where the SDK's own `cancellationSignal` would throw. */
import { AsyncLocalStorage } from 'node:async_hooks';

const signals = new AsyncLocalStorage<AbortSignal>();

export function withCancellation<Value>(signal: AbortSignal, step: () => Value): Value {
  return signals.run(signal, step);
}

/** Fires when the running step is cancelled, or its worker has ended. */
export function cancellationSignal(): AbortSignal {
  const signal = signals.getStore();
  if (!signal) throw new Error('No step is running.');
  return signal;
}
