/** The certificate for each form of `proxy.containerConfig`. */
import { Authority } from '../../adapters/pki/authority';
import { checkSigns, completeChain, pairUp } from '../../adapters/pki/chains';
import { readUserSupplied } from '../../adapters/pki/user-supplied';
import type { ContainerConfig, SigningRequest } from '../../model/proxies/container-config';
import type { ProxyForm } from '../../model/proxies/record';
import type { Fqdn } from '../../model/values/names';
import { DAY } from '../../model/values/quantities';
import { otherNamesIn } from '../operator/proxy-forms';

/** Nothing can renew a certificate whose CA is not kept, so the lifetime in the server's settings would be too short. */
const SIGNED_ONCE_LIFETIME = 5 * 365 * DAY;

type TlsFields = Pick<ProxyForm, 'tls' | 'certificate' | 'key' | 'cnames'>;

export async function tlsFieldsFor({ proxyName, own, signing }: ContainerConfig): Promise<TlsFields> {
  if (signing) return signOnce(proxyName, signing);
  if (!own) return { tls: 'none' };
  const files = [
    readUserSupplied('proxyCrt', own.proxyCrt),
    readUserSupplied('proxyKey', own.proxyKey),
    readUserSupplied('rootCA', own.rootCA),
    ...own.intermediateCAs.map((each) => readUserSupplied('intermediateCAs', each)),
  ];
  const { key, chain } = pairUp(files);
  return { tls: 'own', certificate: chain.join(''), key, cnames: otherNamesIn(chain[0]) };
}

/** The CA's key stays in this function. The result is stored like a certificate that the user supplied. */
async function signOnce(name: Fqdn, request: SigningRequest): Promise<TlsFields> {
  const { caCrt, caKey, caPassword, cnames, subject } = request;
  const pair = pairUp([readUserSupplied('caCrt', caCrt), readUserSupplied('caKey', caKey, caPassword)]);
  checkSigns(pair.chain);
  const now = Date.now();
  const chain = completeChain(pair, [], now);
  const lifetime = Math.min(SIGNED_ONCE_LIFETIME, ...chain.map(({ validTo }) => Date.parse(validTo) - now));
  const ca = new Authority(chain.join(''), pair.key);
  const { certificate, key } = await ca.issueServer([name, ...cnames], subject, lifetime);
  return { tls: 'own', certificate: certificate + ca.certificate, key, cnames };
}
