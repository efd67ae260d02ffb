import { z } from 'zod';
import { webAddress } from '../values/addresses';
import { waitingTime, wholeNumber } from '../values/quantities';

const text = z.string().trim().min(1, 'must not be empty');

/** One of each pair is needed. A backup holds the master key, so there is no way to schedule an unencrypted one. */
const CHOICES = [
  ['folder', 'bucket'],
  ['recipients', 'passphraseFile'],
] as const;

export const backupSettings = z
  .strictObject({
    folder: text
      .startsWith('/', 'must be an absolute path')
      .optional()
      .describe(
        "The folder into which the Schedule `backUpServer` writes the server's backups. It must exist. Without it or `bucket`, there is no schedule.",
      ),
    bucket: text
      .optional()
      .describe(
        'The bucket for them, in place of `folder`. It is reached as the settings under `s3` say, unless `region`, `endpoint` or `accessKeyId` is set here.',
      ),
    prefix: text.optional().describe('A prefix for their keys in that bucket.'),
    region: text.optional().describe("That bucket's region."),
    endpoint: webAddress.optional().describe("The URL of that bucket's S3 server."),
    accessKeyId: text.optional().describe("The id of that bucket's access key."),
    secretAccessKeyFile: text.optional().describe("A file that holds that access key's secret."),
    recipients: z
      .preprocess(
        (value) => (typeof value === 'string' ? value.split(',') : value),
        z.array(text).min(1).max(20),
      )
      .optional()
      .describe('The age public key that backups are encrypted to, or a list of up to 20.'),
    passphraseFile: text
      .optional()
      .describe('A file that holds a passphrase to encrypt them to, in place of `recipients`.'),
    every: waitingTime.optional().describe('The time between backups. By default it is one day.'),
    keep: wholeNumber(1, 10_000).default(7).describe('How many backups to keep.'),
  })
  .superRefine((backup, context) => {
    if ([...CHOICES.flat(), 'every' as const].every((name) => backup[name] === undefined)) return;
    for (const [one, other] of CHOICES) {
      if ((backup[one] === undefined) !== (backup[other] === undefined)) continue;
      const message =
        backup[one] === undefined
          ? `is required, or else backup.${other}`
          : `has no use with backup.${other}; give one of the two`;
      context.addIssue({ code: 'custom', path: [one], message });
    }
  });
