import { stat } from 'node:fs/promises';
import { MAX_BYTES } from '../model/limits';
import { sshCommandFor } from '../model/proxies/stock-proxy';
import { readLimited } from './options';

/** The tarball for `proxy import`, from a file, from mgrpxy's folder on this machine, or from its folder on a host. */
export async function tarballFrom(source: string): Promise<Buffer> {
  const local = await stat(source).catch(() => undefined);
  const inFolder = local?.isDirectory() ? ['sh', '-s', '--', source] : undefined;
  const command = local ? inFolder : sshCommandFor(source);
  if (!command) return readLimited('tarball', source, MAX_BYTES.tarball);
  return (await import('../adapters/uyuni/mgrpxy.js')).exportStockProxy(source, command);
}
