/** Turns an API request into a workflow's input, in which secrets appear only by name. */
import type { X509Certificate } from 'node:crypto';
import { readUyuniTarball } from '../../adapters/formats/proxy-tarball';
import { pairUp } from '../../adapters/pki/chains';
import { readUserSupplied } from '../../adapters/pki/user-supplied';
import type { Stash } from '../../adapters/store/credentials';
import { BeachheadError, hasCode, invalid, messageOf } from '../../model/errors';
import { proxyForm, type ProxyForm, type ProxyRequest } from '../../model/proxies/record';
import { warningWithoutCertificate } from '../../model/proxies/stock-proxy';
import type { Registration } from '../../model/proxies/uyuni';
import { fqdn, type Fqdn } from '../../model/values/names';
import { parseInput } from '../../model/values/parse';
import type { Services } from '../../services/services';

/** Secrets are only held in `stash`. The caller saves the stash once it has validated the request. */
export async function requestFrom(
  { fleet, planner }: Services,
  form: ProxyForm,
): Promise<{ request: ProxyRequest; stash: Stash }> {
  const { certificate, key, ca = [], password, passwordSecret, ...rest } = form;
  const stash = fleet.secrets.stashFor({ kind: 'proxy', name: form.fqdn });
  const request = { ...rest, ...stash.holdPasswordOf(form) };
  if ((certificate ?? key ?? ca[0]) === undefined) return { request, stash };

  const unlock = await fleet.secrets.passwordIn({ password, passwordSecret });
  const stored = rest.keySecret && (await fleet.secrets.reveal('keySecret', rest.keySecret));
  const pair = pairUp([
    readUserSupplied('certificate', certificate, unlock),
    readUserSupplied('key', key ?? stored, unlock),
    ...ca.map((each) => readUserSupplied('ca', each)),
  ]);
  const chain = await planner.chainOf(pair, form.serverCa);
  return { request: { ...request, certificate: chain, keySecret: stash.hold(pair.key) }, stash };
}

/** The form that would make the proxy that a tarball describes. `changes` win over it. */
export async function formFrom(
  tarball: Buffer,
  changes: Omit<ProxyForm, 'fqdn'>,
): Promise<{ form: ProxyForm; registration: Registration; warnings: string[] }> {
  const { config, httpd, registration, isFolder, others } = await readUyuniTarball(tarball).catch(
    (error: unknown) => {
      throw error instanceof BeachheadError && !hasCode(error, 'Corrupt') ? error : invalid(messageOf(error));
    },
  );
  const userSupplied = { certificate: httpd.server_crt, key: httpd.server_key };
  const keepsCertificate =
    (changes.tls ?? 'own') === 'own' && (changes.certificate ?? changes.key) === undefined;
  const [leaf] = readUserSupplied('server_crt', userSupplied.certificate).certificates;
  const form = parseInput(proxyForm, {
    fqdn: config.proxy_fqdn,
    server: config.server,
    serverCa: config.ca_crt,
    uyuni: true,
    maxCacheMb: config.max_cache_size_mb,
    email: config.email?.trim().split(/[\s,]+/)[0],
    cnames: otherNamesIn(leaf),
    ...(keepsCertificate && (leaf ? userSupplied : { tls: 'none' })),
    ...changes,
  });
  const warnings = others.map((name) => `The tarball's file ${name} is not taken over.`);
  if (keepsCertificate && !leaf && changes.tls === undefined)
    warnings.push(warningWithoutCertificate(isFolder));
  return { form, registration, warnings };
}

/** Wildcards and short names stay in the certificate, but do not become the proxy's `cnames`. */
export function otherNamesIn(leaf: X509Certificate | undefined): Fqdn[] {
  const names = leaf?.subjectAltName?.match(/(?<=DNS:)[^,]+/g) ?? [];
  return names.flatMap((name) => fqdn.safeParse(name).data ?? []);
}
