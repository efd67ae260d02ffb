/** The stored logins of a proxy's registries, as `--registry-secret` names them. */
import { invalid } from '../../errors';
import { secretName } from '../../values/names';
import { Broken, typedText } from '../../values/parse';
import { isRepositoryName, registryOf } from './settings';

/** NAME=SECRET. */
export const registrySecretSetting = typedText((text): string | Broken => {
  const [name = '', secret] = text.split(/\s*=\s*(.*)/s, 2);
  const parsed = secretName.safeParse(secret).data;
  return parsed !== undefined && isRepositoryName(name.toLowerCase())
    ? `${name.toLowerCase()}=${parsed}`
    : new Broken('must be NAME=SECRET: the name of a registry, and that of a stored secret');
});

interface RegistrySettings {
  registries: string[];
  registrySecrets: string[];
}

/** Takes what `registrySecretSetting` gave. */
export function registrySecretOf(setting: string): { name: string; secret: string } {
  const [name = '', secret = ''] = setting.split('=');
  return { name, secret };
}

/** A stored login must not follow its registry's name to another host, so it is dropped when the name moves. */
export function secretsToKeep(before: Partial<RegistrySettings>, registries: string[]): string[] {
  const originOf = (name: string, among: string[] = []): string | undefined =>
    among.map(registryOf).find((each) => each.name === name)?.origin;
  return (before.registrySecrets ?? []).filter((setting) => {
    const { name } = registrySecretOf(setting);
    return originOf(name, registries) === originOf(name, before.registries);
  });
}

export function checkRegistries({ registries, registrySecrets }: RegistrySettings): void {
  const names = registries.map((each) => registryOf(each).name);
  const withSecret = registrySecrets.map((each) => registrySecretOf(each).name);
  for (const [field, list] of Object.entries({ registries: names, registrySecrets: withSecret })) {
    const twice = list.find((name, index) => list.indexOf(name) !== index);
    if (twice !== undefined) throw invalid(`${field}: ${twice} is given twice; give each name once`);
  }
  const unknown = withSecret.find((name) => !names.includes(name));
  if (unknown !== undefined)
    throw invalid(
      `registrySecrets: the proxy has no registry named ${unknown}; add it with --registry ${unknown}=URL`,
    );
}

/** The login in a stored secret. The error does not quote the secret. */
export function loginIn(secret: string, value: string): string {
  const login = value.trim();
  if (/^[^:\s]+:./s.test(login)) return login;
  throw invalid(
    `registrySecrets: the secret ${secret} must hold USER:PASSWORD. Store it again with "beachhead secret set ${secret}".`,
  );
}
