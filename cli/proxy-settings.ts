/** The flags of `proxy add`, `set` and `import`, and how they become the API's fields. */
import { Option, type Command } from 'commander';
import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { SUBJECT_FLAGS } from '../model/certificates/subject';
import { MAX_BYTES } from '../model/limits';
import { readAnswers } from '../model/proxies/answers';
import { isSwitch, SETTING_ENTRIES } from '../model/proxies/setting-schemas';
import { NO_WAIT } from './follow';
import {
  collect,
  keyFields,
  labelsIn,
  readCaFile,
  readText,
  unsetFields,
  unsetOption,
  withKeyOptions,
  type KeyOptions,
  type Unsettable,
} from './options';
import { warn } from './output';

/** Each setting that has a flag of its own, with commander's name for that flag's value. */
const FLAGS = SETTING_ENTRIES.flatMap(([field, setting]) =>
  setting.flag === undefined
    ? []
    : { ...setting, field, flag: setting.flag, option: new Option(setting.flag) },
);

const UNSET: Unsettable = Object.fromEntries(
  FLAGS.filter(({ removable, input }) => removable ?? input instanceof z.ZodArray).map(
    ({ option, field, removable }) => [option.name(), { [field]: removable ? null : [] }],
  ),
);

export interface SettingOptions extends KeyOptions, Record<string, unknown> {
  wait: boolean;
  serverCa?: string;
  label?: string[];
  unset?: string[];
  answers?: string;
}

export function withSettings(command: Command): Command {
  for (const setting of FLAGS) {
    const { flag, help, stored, option } = setting;
    const initial: unknown = stored.safeParse(undefined).data;
    if (isSwitch(setting)) command.option(flag, help).option(`--no-${option.name()}`, 'turn that off');
    else if (typeof initial === 'object') command.option(flag, `${help}; may be repeated`, collect);
    else command.option(flag, initial === undefined ? help : `${help} (at first: ${initial as string})`);
  }
  command
    .option(...unsetOption(UNSET))
    .option('--answers <file>', 'an answer file of configure-proxy.sh; flags win over it')
    .option(...NO_WAIT)
    .optionsGroup('Its certificate:');
  for (const [field, flag] of Object.entries(SUBJECT_FLAGS))
    command.option(flag, `a generated certificate's ${field.replace('N', ' n')}`);
  return withKeyOptions(command, 'your own');
}

export async function bodyFrom(options: SettingOptions): Promise<object> {
  const { cert, key, ca, passwordFile, passwordSecret, serverCa, label, unset, answers } = options;
  const valueOf = (flag: string): unknown => options[new Option(flag).attributeName()];
  const answered = answers === undefined ? undefined : await answersIn(answers, options);
  const subject = given(
    Object.fromEntries(Object.entries(SUBJECT_FLAGS).map(([field, flag]) => [field, valueOf(flag)])),
  );
  const files = { ...answered?.files, ...given({ serverCa, cert, key, ca, passwordFile, passwordSecret }) };
  return {
    ...answered?.fields,
    ...unsetFields(UNSET, unset),
    ...given({
      ...Object.fromEntries(FLAGS.map(({ field, flag }) => [field, valueOf(flag)])),
      serverCa: files.serverCa && (await readCaFile('serverCa', files.serverCa)),
      labels: labelsIn(label),
      subject:
        Object.keys(subject).length > 0 ? { ...(answered?.fields.subject as object), ...subject } : undefined,
      ...((files.cert ?? files.key ?? files.ca) === undefined ? {} : await keyFields(files)),
    }),
  };
}

async function answersIn(
  path: string,
  flags: SettingOptions,
): Promise<{ fields: Record<string, unknown>; files: KeyOptions & { serverCa?: string } }> {
  const { fields, files, warnings } = readAnswers(await readText('answers', path, MAX_BYTES.answers));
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
