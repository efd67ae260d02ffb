/**
 * TLS updates since the tarball was made. They are not kept beside it: the configuration directory may be read-only.
 */

import { readFile, rm } from 'node:fs/promises';
import { z } from 'zod';
import { splitPem } from '../../adapters/pki/certificates';
import { seal, unseal } from '../../adapters/pki/sealing';
import { stampOf, unlessMissing, writeAtomically } from '../../adapters/system/files';
import { attempt } from '../../model/errors';
import { tlsUpdate, type ParentTrust } from '../../model/sites/gateway';
import { FILES } from '../layout';

const renewed = tlsUpdate.extend({ format: z.literal(1), fleetRoot: z.string().optional() });

export type Renewed = z.output<typeof renewed>;

const NOTHING: Renewed = { format: 1, parentCas: [], retiredCas: [] };

/**
 * A cache volume may be copied or shared, so updates are sealed under a key that is derived from the tarball. A
 * container with another tarball cannot open them, and uses its own tarball's certificate.
 */
export class RenewedFiles {
  private readonly key: Buffer;

  constructor(tarballDigest: string) {
    this.key = Buffer.from(tarballDigest, 'hex');
  }

  get stamp(): string {
    return stampOf([FILES.tlsOnTrial, FILES.tlsKept]);
  }

  async inForce(): Promise<Renewed> {
    return (await this.read(FILES.tlsOnTrial)) ?? this.kept();
  }

  async kept(): Promise<Renewed> {
    return (await this.read(FILES.tlsKept)) ?? NOTHING;
  }

  keep(content: Renewed): Promise<void> {
    return this.write(FILES.tlsKept, content);
  }

  tryOut(content: Renewed): Promise<void> {
    return this.write(FILES.tlsOnTrial, content);
  }

  endTrial(): Promise<void> {
    return rm(FILES.tlsOnTrial, { force: true });
  }

  private async read(path: string): Promise<Renewed | undefined> {
    const sealed = await unlessMissing(readFile(path));
    return sealed && attempt(() => renewed.parse(JSON.parse(unseal(this.key, sealed, path).toString())));
  }

  private write(path: string, content: Renewed): Promise<void> {
    return writeAtomically(path, seal(this.key, Buffer.from(JSON.stringify(content))));
  }
}

/** The CAs to trust for the parent, one certificate in each. */
export function parentCasOf(configured: string[], { parentCas, retiredCas }: ParentTrust): string[] {
  const all = [...configured, ...parentCas].flatMap((bundle) => splitPem(bundle, /CERTIFICATE$/).blocks);
  return [...new Set(all)].filter((each) => !retiredCas.includes(each));
}
