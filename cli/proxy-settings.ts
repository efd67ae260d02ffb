/** The flags of `proxy add`, `set` and `import`, and how they become the API's fields. */
import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { Command } from 'commander';
import { readAnswers } from '../model/answers';
import { MAX_BYTES } from '../model/limits';
import { decodeText } from '../model/text';
import { NO_WAIT } from './follow';
import {
  collect,
  HTTP_PROXY,
  HTTP_PROXY_SECRET,
  keyFields,
  LABEL,
  labelsIn,
  LINK_LIMITS,
  readCaFile,
  readLimited,
  unsetFields,
  unsetOption,
  withKeyOptions,
  type KeyOptions,
  type Unsettable,
} from './options';
import { warn } from './output';

const SUBJECT_FLAGS = {
  commonName: '--common-name <name>',
  organisation: '--org <name>',
  unit: '--org-unit <name>',
  city: '--city <name>',
  state: '--state <name>',
  country: '--country <code>',
  email: '--cert-email <address>',
};

const UNSET: Unsettable = {
  node: { node: null },
  email: { email: null },
  cname: { cnames: [] },
  'http-proxy': { httpProxy: null },
  ...LINK_LIMITS,
};

export interface SettingOptions
  extends
    KeyOptions,
    Partial<Record<'commonName' | 'org' | 'orgUnit' | 'city' | 'state' | 'country' | 'certEmail', string>> {
  wait: boolean;
  serverCa?: string;
  cname?: string[];
  maxCache?: string;
  label?: string[];
  unset?: string[];
  answers?: string;
}

export function withSettings(command: Command): Command {
  command
    .option('--server <parent>', 'the parent: a host name (HTTPS on 443) or a URL')
    .option('--server-ca <file>', "the parent's private CA")
    .option('--node <name>', 'the node that runs it')
    .option('--max-cache <mb>', 'the most that its cache may hold (at first: 102400)')
    .option('--offline <duration>', 'how long to serve while the parent is away (at first: 7d)')
    .option('--email <address>', "its administrator's address")
    .option('--http-port <port>', 'its HTTP port (at first: 80)')
    .option('--https-port <port>', 'its HTTPS port (at first: 443)')
    .option(...HTTP_PROXY)
    .option(...HTTP_PROXY_SECRET)
    .option('--salt', 'carry Salt (at first: unless both ports are moved)')
    .option('--no-salt', 'leave Salt out')
    .option('--tftp', "serve Cobbler's boot files on port 69")
    .option('--no-tftp', 'serve no boot files (at first)')
    .option('--uyuni', 'register it at the connected Uyuni (at first: if its parent leads there)')
    .option('--no-uyuni', 'do not register it')
    .option(...LABEL)
    .option('--bandwidth <rate>', 'the most of the link that warming and boot files may take, such as 2Mbit')
    .option('--window <hours>', 'when they may do so, such as "22:00-05:00 Europe/Berlin"')
    .option(...unsetOption(UNSET))
    .option('--answers <file>', 'an answer file of configure-proxy.sh; flags win over it')
    .option(...NO_WAIT)
    .optionsGroup('TLS:')
    .option('--tls <mode>', 'generated (at first), own or none')
    .option('--cname <name>', 'a further name for its certificate; may be repeated', collect)
    .option('--our-ca', "sign with Beachhead's own CA, even under Uyuni")
    .option('--no-our-ca', 'sign with the imported CA again');
  for (const [field, flag] of Object.entries(SUBJECT_FLAGS))
    command.option(flag, `a generated certificate's ${field.replace('N', ' n')}`);
  return withKeyOptions(command, 'your own');
}

export async function bodyFrom(options: SettingOptions): Promise<object> {
  const { commonName, org, orgUnit, city, state, country, certEmail, ...others } = options;
  const {
    cert,
    key,
    ca,
    passwordFile,
    passwordSecret,
    serverCa,
    cname,
    maxCache,
    label,
    unset,
    answers,
    ...plain
  } = others;
  const answered = answers === undefined ? undefined : await answersIn(answers, options);
  const subject = given({
    commonName,
    organisation: org,
    unit: orgUnit,
    city,
    state,
    country,
    email: certEmail,
  });
  const files = { ...answered?.files, ...given({ serverCa, cert, key, ca, passwordFile, passwordSecret }) };
  return {
    ...answered?.fields,
    ...unsetFields(UNSET, unset),
    ...given({
      ...plain,
      wait: undefined,
      serverCa: files.serverCa && (await readCaFile('serverCa', files.serverCa)),
      cnames: cname,
      maxCacheMb: maxCache,
      labels: labelsIn(label),
      subject:
        Object.keys(subject).length > 0 ? { ...(answered?.fields.subject as object), ...subject } : undefined,
      ...((files.cert ?? files.key ?? files.ca) === undefined ? {} : await keyFields(files)),
    }),
  };
}

async function answersIn(
  path: string,
  flags: SettingOptions & { tls?: string },
): Promise<{ fields: Record<string, unknown>; files: KeyOptions & { serverCa?: string } }> {
  const { fields, files, warnings } = readAnswers(
    decodeText(await readLimited('answers', path, MAX_BYTES.answers)),
  );
  const [serverCa, cert, key, ca] = [files.serverCa, files.cert, files.key, files.ca].map(
    (file) => file && resolve(dirname(path), file.trim()),
  );
  // Nearly every answer file names the CA at its usual place on the old proxy.
  const lacking = serverCa !== undefined && !existsSync(serverCa);
  if (lacking && flags.serverCa === undefined)
    warnings.push(
      `The answer CA_CHAIN is not used: there is no ${serverCa} here. Give the file with --server-ca.`,
    );
  warn(warnings);
  const overruled =
    flags.cert !== undefined || (flags.tls !== undefined && flags.tls !== (fields.tls ?? 'generated'));
  return {
    fields: given(overruled ? { ...fields, tls: undefined, subject: undefined } : fields),
    files: given({
      serverCa: lacking ? undefined : serverCa,
      ...(!overruled && { cert, key, ca: ca === undefined ? ca : [ca] }),
    }),
  };
}

function given<Fields extends object>(fields: Fields): Partial<Fields> {
  return Object.fromEntries(
    Object.entries(fields).filter(([, value]) => value !== undefined),
  ) as Partial<Fields>;
}
