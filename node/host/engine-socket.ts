import { stat } from 'node:fs/promises';
import { pollFor } from '../../adapters/system/waiting';
import { ENGINE_SOCKET } from '../../model/sites/engine';
import { SECOND } from '../../model/values/quantities';

/**
 * Fires when `stop` does, or when the host has replaced the engine's socket, as a restart of podman.socket does. A
 * container keeps the old file, which never answers again, until it ends and its engine starts it anew.
 */
export function untilSocketIsReplaced(stop: AbortSignal): AbortSignal {
  const replaced = new AbortController();
  const look = async (): Promise<true | undefined> =>
    (await stat(ENGINE_SOCKET).catch(() => undefined))?.nlink === 0 || undefined;
  pollFor(look, 5 * SECOND, stop).then(
    () => {
      replaced.abort();
    },
    () => undefined,
  );
  return AbortSignal.any([stop, replaced.signal]);
}
