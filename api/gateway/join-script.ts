import { sha256 } from '../../adapters/pki/digest';
import type { ObjectStore } from '../../adapters/store/object-store';

export function joinScriptObject(digest: string): string {
  return `join-scripts/${digest}`;
}

/** A join command pins its script by digest. Old scripts stay in the store, so commands survive a server upgrade. */
export async function publishJoinScript(store: ObjectStore, script: Buffer): Promise<string> {
  const digest = sha256(script);
  await store.write(joinScriptObject(digest), script);
  return digest;
}
