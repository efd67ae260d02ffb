/** The fields of a proxy's form, made from the table of its settings. */
import { z } from 'zod';
import { SUBJECT_FLAGS, type Subject } from '../../../../model/certificates/subject';
import { isSwitch, type SettingName } from '../../../../model/proxies/setting-schemas';
import { PROXY_SETTINGS, type ProxySetting } from '../../../../model/proxies/settings';
import type { ProxyView } from '../../../../model/views';
import type { Field, Values } from '../forms/fields';
import { capitalised, pairsOf } from '../kit/words';
import { LABELS } from '../systems/actions';

/** The table has no flag for the others, or the form takes what the API makes them from. */
type FormSetting = Exclude<SettingName, 'subject' | 'certificate' | 'keySecret' | 'registrationSecret'>;

const withTls =
  (mode: string) =>
  (values: Values): boolean =>
    values.tls === mode;
const generated = withTls('generated');
const own = withTls('own');

const SUBJECT = 'Subject of the certificate';
const NETWORK = 'Ports and network';
const CACHE = 'Cache and link';
const UYUNI = 'Uyuni, Salt and boot files';
const REGISTRIES = 'Container registries';

/** What the form adds to the table, in the form's order. A new setting does not compile until it has a place here. */
const PRESENTATION: Record<FormSetting, Partial<Field> & Pick<Field, 'label'>> = {
  node: {
    label: 'Node',
    suggests: 'node',
    codes: ['NotFound'],
    hint: 'The host that runs it. With none, you get a tarball to run yourself.',
  },
  server: {
    label: 'Parent',
    hint: "A host name or a URL. A new proxy without one gets the fleet's default.",
  },
  labels: LABELS,
  tls: {
    label: 'TLS',
    hint: undefined,
    choices: {
      generated: {
        label: 'Generate a certificate',
        hint: 'Beachhead signs one, and renews it by itself. Clients must trust its serving CA.',
      },
      own: {
        label: 'Use my own certificate',
        hint: 'Beachhead warns before it expires, and you replace it. Leave the files out to place them on the host later.',
      },
      none: { label: 'No TLS', hint: 'It serves plain HTTP, behind a load balancer of yours that ends TLS.' },
    },
  },
  cnames: { label: 'Other names', hint: 'Further names that clients use for it, with commas between.' },
  ourCa: { label: "Beachhead's own CA", group: SUBJECT, shown: generated },
  httpPort: { label: 'HTTP port', group: NETWORK, hint: undefined },
  httpsPort: { label: 'HTTPS port', group: NETWORK, hint: undefined },
  firewall: { label: 'Firewall', group: NETWORK },
  httpProxy: { label: 'HTTP proxy', group: NETWORK, secret: true },
  httpProxySecret: { label: "HTTP proxy's secret", group: NETWORK },
  serverCa: {
    label: "Parent's CA",
    group: NETWORK,
    hint: "Only if a private CA signed the parent's certificate. In PEM form.",
  },
  maxCacheMb: { label: 'Cache limit', group: CACHE, hint: 'In megabytes.' },
  offline: { label: 'Serves offline for', group: CACHE },
  bandwidth: { label: 'Bandwidth', group: CACHE },
  window: { label: 'Window', group: CACHE },
  uyuni: { label: 'Under Uyuni', group: UYUNI },
  salt: { label: 'Salt', group: UYUNI },
  ssh: { label: 'Salt SSH', group: UYUNI },
  sshPort: { label: 'Salt SSH port', group: UYUNI, hint: undefined },
  tftp: { label: 'TFTP', group: UYUNI },
  tftpFrom: {
    label: 'Boot files come from',
    group: UYUNI,
    hint: undefined,
    choices: { sync: { label: 'Syncs of Cobbler' }, parent: { label: 'Its parent, on demand' } },
  },
  allowPaths: { label: 'Also forwards', group: UYUNI },
  email: { label: "Administrator's e-mail", group: UYUNI, hint: undefined },
  registries: { label: 'Registries', group: REGISTRIES },
  registrySecrets: { label: 'Registry secrets', group: REGISTRIES, placeholder: 'NAME=SECRET' },
};

const OWN_CERTIFICATE: Field[] = [
  {
    name: 'certificate',
    label: 'Certificate',
    kind: 'file',
    flag: '--cert',
    hint: 'PEM, DER, PKCS #7 or PKCS #12.',
  },
  { name: 'key', label: 'Private key', kind: 'file', flag: '--key', hint: 'Unless it is in the same file.' },
  { name: 'ca', label: 'Intermediates and root', kind: 'files', flag: '--ca' },
  { name: 'password', label: 'Password of the key', kind: 'password', flag: '--password-file' },
];

const SUBJECT_LABELS: Record<keyof Subject, string> = {
  commonName: 'Common name',
  organisation: 'Organisation',
  unit: 'Unit',
  city: 'City',
  state: 'State',
  country: 'Country',
  email: 'E-mail',
};

const SUBJECT_FIELDS = (Object.keys(SUBJECT_FLAGS) as (keyof Subject)[]).map((part): Field => ({
  name: `subject.${part}`,
  label: SUBJECT_LABELS[part],
  flag: SUBJECT_FLAGS[part].split(' ')[0],
  group: SUBJECT,
  shown: generated,
}));

function fieldOf(name: FormSetting): Field {
  const setting: ProxySetting = PROXY_SETTINGS[name];
  const [flag, argument] = setting.flag?.split(' ') ?? [];
  const fallback: unknown = setting.stored.safeParse(undefined).data;
  const presentation = PRESENTATION[name];
  const isList = setting.input instanceof z.ZodArray;
  const kinds = {
    choice: presentation.choices,
    switch: isSwitch(setting),
    list: isList,
    file: argument === '<file>',
  };
  return {
    name,
    flag,
    kind: (Object.keys(kinds) as (keyof typeof kinds)[]).find((kind) => kinds[kind]),
    removable: setting.removable,
    hint: `${capitalised(setting.help.replace('at first:', 'automatically:'))}.${isList ? ' Put commas between several.' : ''}`,
    placeholder: typeof fallback === 'number' || typeof fallback === 'string' ? String(fallback) : undefined,
    ...presentation,
  };
}

const AFTER: Partial<Record<FormSetting, Field[]>> = {
  tls: OWN_CERTIFICATE.map((field) => ({ ...field, shown: own })),
  cnames: SUBJECT_FIELDS,
};

export const SETTING_FIELDS = (Object.keys(PRESENTATION) as FormSetting[]).flatMap((name) => [
  fieldOf(name),
  ...(AFTER[name] ?? []),
]);

export function valuesOf({ subject, labels, ...settings }: ProxyView): Values {
  const parts = Object.entries(subject).map(([part, value]) => [`subject.${part}`, value] as const);
  const all = new Map([...Object.entries(settings), ...parts, ['labels', pairsOf(labels)] as const]);
  return Object.fromEntries(
    SETTING_FIELDS.map(({ name }) => [name, [all.get(name) ?? []].flat().join(', ')]),
  );
}
