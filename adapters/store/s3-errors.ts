import { S3ServiceException } from '@aws-sdk/client-s3';
import { BeachheadError, messageOf } from '../../model/errors';

export type S3Right = 's3:GetObject' | 's3:PutObject' | 's3:DeleteObject' | 's3:ListBucket';

/** S3 refuses these for a passing reason: the SDK corrects its clock, and fetches new credentials. */
const PASSING = ['RequestTimeTooSkewed', 'RequestTimeout', 'ExpiredToken', 'BadDigest', 'IncompleteBody'];

const REMEDIES: Partial<Record<string, string>> = {
  InvalidAccessKeyId: 'Check s3.accessKeyId.',
  SignatureDoesNotMatch: 'Check s3.secretAccessKeyFile.',
  NoSuchBucket: 'Create the bucket, or correct s3.bucket.',
  PermanentRedirect: "Set s3.region to the bucket's region.",
  AuthorizationHeaderMalformed: "Set s3.region to the bucket's region.",
};

export function statusOf(error: unknown): number | undefined {
  return error instanceof S3ServiceException ? error.$metadata.httpStatusCode : undefined;
}

/** A refusal becomes an error that is not retried, since only an operator can end it. */
export function explainS3Error(error: unknown, location: string, right: S3Right): BeachheadError {
  const status = statusOf(error);
  const { name } = error as Error;
  const said = messageOf(error).replace(/\.$/, '');
  const facts = { part: 'store' } as const;
  const refused = [301, 400, 401, 403].some((each) => each === status) || name === 'NoSuchBucket';
  if (!refused || PASSING.includes(name))
    return new BeachheadError('Unavailable', `The store, ${location}, failed: ${said}`, facts);
  const remedy =
    REMEDIES[name] ??
    (status === 403
      ? `The server's credentials need the right ${right} there.`
      : 'Check the settings under "s3".');
  return new BeachheadError(
    'Misconfigured',
    `The store, ${location}, refused a request: ${said}. ${remedy}`,
    facts,
  );
}
