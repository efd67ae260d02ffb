import { z } from 'zod';
import { sha256 } from '../../adapters/pki/digest';
import type { Fleet } from '../../adapters/store/fleet';
import { attempt, BeachheadError } from '../../model/errors';
import type { RecordCopy } from '../../model/nodes/check-in';
import { revision, type Revision } from '../../model/proxies/record';
import type { Fqdn } from '../../model/values/names';
import { secretsNamedIn } from './secrets';

/**
 * `secrets` has those that the settings name. The node has them all in the tarball already, so the copy adds no risk.
 */
const contents = z.object({ format: z.literal(1), revision, secrets: z.record(z.string(), z.string()) });

type Contents = z.output<typeof contents>;

/**
 * Sealed copies of proxies' records. A node keeps those of its own proxies, so that a restored server can adopt the
 * proxies unchanged.
 */
export class RecordCopies {
  constructor(private readonly fleet: Fleet) {}

  /** Gives nothing if the node's copy, which has the digest `held`, is up to date. */
  async make(fqdn: Fqdn, source: Revision, held: string | undefined): Promise<RecordCopy | undefined> {
    const copy: Contents = { format: 1, revision: revision.parse(source), secrets: {} };
    const digest = sha256(JSON.stringify(copy)).slice(0, 16);
    if (digest === held) return undefined;
    for (const { field, secret } of secretsNamedIn(source.spec))
      copy.secrets[secret] = await this.fleet.secrets.reveal(field, secret);
    return { digest, sealed: this.fleet.master.sealText(purposeOf(fqdn), JSON.stringify(copy)) };
  }

  open(fqdn: Fqdn, sealed: string): Contents {
    const text = attempt(() => this.fleet.master.openText(purposeOf(fqdn), sealed));
    if (text !== undefined) return contents.parse(JSON.parse(text));
    throw new BeachheadError(
      'Corrupt',
      `The node's copy of the record of ${fqdn} is damaged. Give its settings with "beachhead proxy add".`,
    );
  }
}

function purposeOf(fqdn: Fqdn): string {
  return `record-copy/${fqdn}`;
}
