import { mkdir, rm } from 'node:fs/promises';

/** Runs `use` with an empty folder, which is deleted afterwards. */
export async function withFolder<Value>(
  folder: string,
  use: (folder: string) => Promise<Value>,
): Promise<Value> {
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { recursive: true, mode: 0o700 });
  return use(folder).finally(() => rm(folder, { recursive: true, force: true }));
}
