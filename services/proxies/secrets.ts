/** The stored secrets that a proxy's settings name. */
import type { SecretSource } from '../../adapters/store/credentials';
import { loginIn, registrySecretOf } from '../../model/proxies/registry/secrets';
import type { ProxySpec } from '../../model/proxies/setting-schemas';

export function secretsNamedIn(spec: ProxySpec): { field: string; secret: string }[] {
  return [
    ...(['keySecret', 'httpProxySecret', 'registrationSecret'] as const).flatMap((field) =>
      spec[field] === undefined ? [] : { field, secret: spec[field] },
    ),
    ...spec.registrySecrets.map((each) => ({
      field: 'registrySecrets',
      secret: registrySecretOf(each).secret,
    })),
  ];
}

/** USER:PASSWORD by the registry's name, or undefined if the proxy has none. */
export async function registryLoginsOf(
  { registrySecrets }: ProxySpec,
  secrets: SecretSource,
): Promise<Record<string, string> | undefined> {
  const logins: [string, string][] = [];
  for (const { name, secret } of registrySecrets.map(registrySecretOf))
    logins.push([name, loginIn(secret, await secrets.reveal('registrySecrets', secret))]);
  return logins.length > 0 ? Object.fromEntries(logins) : undefined;
}
