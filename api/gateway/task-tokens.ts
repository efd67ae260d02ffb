import { createHmac } from 'node:crypto';
import { sameSecret } from '../../adapters/pki/digest';
import { BeachheadError } from '../../model/errors';

const TAG_BYTES = 32;

/**
 * Temporal's task tokens are unsigned and name no queue, so a node could forge another node's. This wraps each token
 * with an HMAC over the site's identity. The HMAC is not tied to a connection or a certificate, because tasks outlast
 * both.
 */
export class TaskTokens {
  constructor(private readonly key: Buffer) {}

  wrap(identity: string, token: Uint8Array): Buffer {
    return Buffer.concat([this.tag(identity, token), token]);
  }

  unwrap(identity: string, wrapped: Uint8Array): Uint8Array {
    // An absent field is decoded as a plain array.
    const bytes = Buffer.from(wrapped);
    const tag = bytes.subarray(0, TAG_BYTES);
    const token = bytes.subarray(TAG_BYTES);
    if (!sameSecret(tag, this.tag(identity, token)))
      throw new BeachheadError('Refused', 'This task was not given to the caller.');
    return token;
  }

  private tag(identity: string, token: Uint8Array): Buffer {
    return createHmac('sha256', this.key).update(`${identity}\n`).update(token).digest();
  }
}
