/** The schemas and lists that follow from the table of a proxy's settings. */
import { z } from 'zod';
import { PROXY_SETTINGS, type ProxySetting } from './settings';

type Table = typeof PROXY_SETTINGS;

export type SettingName = keyof Table;

type NamesWith<Trait> = { [Name in SettingName]: Table[Name] extends Trait ? Name : never }[SettingName];

type RequestShape = {
  [Name in NamesWith<{ input: z.ZodType }>]: z.ZodOptional<
    Table[Name] extends { removable: true } ? z.ZodNullable<Table[Name]['input']> : Table[Name]['input']
  >;
};

type StoredShape<Names extends SettingName> = { [Name in Names]: Table[Name]['stored'] };

export const SETTING_ENTRIES = Object.entries(PROXY_SETTINGS) as [SettingName, ProxySetting][];

export function settingsWhere(test: (setting: ProxySetting) => unknown): SettingName[] {
  return SETTING_ENTRIES.filter(([, setting]) => test(setting)).map(([name]) => name);
}

/** Leaves out the settings for which `schemaOf` returns undefined. */
export function shapeOfSettings(schemaOf: (setting: ProxySetting) => z.ZodType | undefined): object {
  return Object.fromEntries(
    SETTING_ENTRIES.map(([name, setting]) => [name, schemaOf(setting)] as const).filter(
      ([, schema]) => schema,
    ),
  );
}

export function isSwitch({ input }: ProxySetting): boolean {
  return input instanceof z.ZodBoolean;
}

export const requestShape = shapeOfSettings(({ input, removable, help }) =>
  (removable ? input?.nullish() : input?.optional())?.describe(help),
) as RequestShape;

export const proxySpec = z.object(shapeOfSettings(({ stored }) => stored) as StoredShape<SettingName>);
export type ProxySpec = z.output<typeof proxySpec>;

export const shownSettings = z.object(
  shapeOfSettings(({ stored, hidden }) => (hidden ? undefined : stored)) as StoredShape<
    Exclude<SettingName, NamesWith<{ hidden: true }>>
  >,
);

/** Tarballs are built from this type, so only settings that are marked `container` can reach a container. */
export type ContainerSettings = Pick<ProxySpec, NamesWith<{ container: true }>>;

export const HIDDEN_SETTINGS: string[] = settingsWhere(({ hidden }) => hidden);
