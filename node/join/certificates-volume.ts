import { Mutex } from 'async-mutex';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import type { Credentials } from '../../adapters/gateway/site-identity';
import { newPrivateKey } from '../../adapters/pki/keys';
import { unlessMissing, writeAtomically } from '../../adapters/system/files';
import { pause } from '../../adapters/system/waiting';
import { randomId } from '../../model/certificates/identity';
import { BeachheadError } from '../../model/errors';
import { JOIN_STATUS_FILE, TOKEN_FILE, type JoinStatus } from '../../model/sites/engine';
import { uplinkState, type UplinkState } from '../../model/sites/uplinks';
import { decodeLoosely } from '../../model/values/decoding';
import { nodeName } from '../../model/values/names';
import { parseJson } from '../../model/values/parse';

/** One file, so that the key and its certificate only ever change together. */
export const IDENTITY_FILE = 'identity.json';
const PENDING_KEY_FILE = 'pending-key.pem';

const nodeIdentity = uplinkState.extend({
  format: z.literal(1),
  fleet: randomId,
  node: nodeName,
  root: z.string(),
  certificate: z.string(),
  key: z.string(),
});

export type NodeIdentity = z.output<typeof nodeIdentity>;

/** The files that outlive the worker's container. */
export class CertificatesVolume {
  private readonly changingIdentity = new Mutex();

  constructor(readonly directory: string) {}

  get downloads(): string {
    return join(this.directory, 'downloads');
  }

  async readIdentity(): Promise<NodeIdentity | undefined> {
    const text = await this.read(IDENTITY_FILE);
    return text === undefined ? undefined : parseJson(nodeIdentity, text, IDENTITY_FILE);
  }

  async saveIdentity(identity: NodeIdentity): Promise<void> {
    await this.changingIdentity.runExclusive(() => this.writeIdentity(identity));
    await rm(join(this.directory, PENDING_KEY_FILE), { force: true });
  }

  /** Refuses if a join has replaced the identity with `certificate`, so that the newer one is not overwritten. */
  updateIdentity(certificate: string | undefined, changes: Credentials | UplinkState): Promise<void> {
    return this.changingIdentity.runExclusive(async () => {
      const held = await this.readIdentity();
      if (!held || held.certificate !== certificate)
        throw new BeachheadError('Unavailable', 'This host has got another certificate meanwhile.');
      await this.writeIdentity({ ...held, ...changes });
    });
  }

  /**
   * The key is saved before its first use: a join secret is bound to the first key, so a retry must use the same key.
   */
  async pendingKey(): Promise<string> {
    const saved = await this.read(PENDING_KEY_FILE);
    if (saved !== undefined) return saved;
    const key = await newPrivateKey();
    await writeAtomically(join(this.directory, PENDING_KEY_FILE), key);
    return key;
  }

  /** An engine does not write files in one step, so a token counts only once it has stopped changing. */
  async readToken(): Promise<string | undefined> {
    const first = await this.read(TOKEN_FILE);
    if (!first) return undefined;
    await pause(100);
    return (await this.read(TOKEN_FILE)) === first ? first : undefined;
  }

  /** Records the outcome for a token. Does nothing if a newer token has arrived meanwhile. */
  async answerToken(token: string, status: JoinStatus): Promise<void> {
    if ((await this.read(TOKEN_FILE)) !== token) return;
    if (status.state !== 'retrying') await rm(join(this.directory, TOKEN_FILE), { force: true });
    await writeAtomically(join(this.directory, JOIN_STATUS_FILE), JSON.stringify(status));
  }

  private writeIdentity(identity: NodeIdentity): Promise<void> {
    return writeAtomically(join(this.directory, IDENTITY_FILE), JSON.stringify(identity, null, 2));
  }

  private async read(name: string): Promise<string | undefined> {
    const bytes = await unlessMissing(readFile(join(this.directory, name)));
    return bytes && decodeLoosely(bytes);
  }
}
