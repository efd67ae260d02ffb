const COLLECT_AFTER = 4 * 1024 * 1024;

let spent = 0;

/**
 * Call it for each short-lived buffer of a transfer. Left alone, V8 lets 30 to 60 MiB of them pile up before it frees
 * any. It does nothing unless Node was started with `--expose-gc`.
 */
export function noteSpentBuffer({ length }: Buffer): void {
  spent += length;
  if (spent < COLLECT_AFTER) return;
  spent = 0;
  globalThis.gc?.({ type: 'minor' });
}
