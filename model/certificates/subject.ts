import { z } from 'zod';
import { Broken, typedText, type TypedText } from '../values/parse';

export const email = typedText((text): string | Broken =>
  /^[^\s@<>]{1,64}@[^\s@<>]{1,253}$/.test(text)
    ? text
    : new Broken('must be an address such as ops@example.com'),
);

/** The limits are those of X.509. */
function attribute(longest: number): TypedText<string> {
  return typedText((text): string | Broken =>
    text !== '' && text.length <= longest && !/\p{Cc}/u.test(text)
      ? text.normalize()
      : new Broken(`must be 1 to ${longest} characters on one line`),
  );
}

const country = typedText((text): string | Broken =>
  /^[a-z]{2}$/i.test(text) ? text.toUpperCase() : new Broken('must be a code of two letters, such as DE'),
);

/** The subject of a generated certificate. Clients check its alternative names, and not these fields. */
export const subject = z
  .strictObject({
    commonName: attribute(64),
    organisation: attribute(64),
    unit: attribute(64),
    city: attribute(128),
    state: attribute(128),
    country,
    email: email.refine((text) => /^[\x21-\x7e]+$/.test(text), 'must be in ASCII to stand in a certificate'),
  })
  .partial();

export type Subject = z.output<typeof subject>;

export const SUBJECT_FLAGS: Record<keyof Subject, string> = {
  commonName: '--common-name <name>',
  organisation: '--org <name>',
  unit: '--org-unit <name>',
  city: '--city <name>',
  state: '--state <name>',
  country: '--country <code>',
  email: '--cert-email <address>',
};
