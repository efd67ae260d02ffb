import { randomBytes } from 'node:crypto';
import { identityUri } from '../model/identity';
import type { Fqdn } from '../model/names';
import type { Draft, ProxySpec, Revision } from '../model/proxy';
import { renewalsFor } from '../model/proxy-plan';
import { registration, type Registration } from '../model/uyuni';
import type { Authority } from './pki/authority';
import { readBrought } from './pki/brought';
import { fingerprintOf } from './pki/certificates';
import { pairUp, splitRoot } from './pki/chains';
import type { ProxyPlanner } from './proxy-planner';
import { buildProxyTarball } from './proxy-tarball';
import type { Fleet } from './store/fleet';
import { Uyuni } from './uyuni';

/** Makes the parts of a proxy's revision. Secrets are opened and sealed here, and go no further. */
export class ProxyRevisions {
  constructor(
    private readonly fleet: Fleet,
    private readonly planner: ProxyPlanner,
    private readonly gateways: string[],
  ) {}

  /** What a new revision keeps of the present one, and a new identity if it does not keep that. */
  async inherit(
    fqdn: Fqdn,
    current: Revision | undefined,
    spec: ProxySpec,
    rekey: boolean,
  ): Promise<Pick<Draft, 'incarnation' | 'enrolmentKey' | 'certificate'>> {
    const renew = current && renewalsFor(current.spec, spec);
    const kept = rekey || renew?.identity ? undefined : current;
    const stale =
      kept === undefined || renew?.certificate === true || (await this.hasOtherIssuer(kept, spec));
    // One that was brought cannot be made anew, so it stays until another is brought.
    const brought = spec.certificate !== undefined && spec.certificate === current?.spec.certificate;
    const newKey = (): string =>
      this.fleet.master.sealText(`enrolment-key/${fqdn}`, randomBytes(32).toString('base64url'));
    return {
      incarnation: kept?.incarnation ?? randomBytes(8).toString('hex'),
      enrolmentKey: kept?.enrolmentKey ?? newKey(),
      certificate: brought || !stale ? current?.certificate : undefined,
    };
  }

  /** As it has after `cert import-ca`. */
  async hasOtherIssuer(current: Revision, spec: ProxySpec): Promise<boolean> {
    return (
      spec.tls === 'generated' && this.fleet.rootOf(current) !== (await this.issuerFor(spec)).certificate
    );
  }

  /** Gives nothing for a proxy without TLS, or whose certificate is to be placed by hand. */
  async certificate(fqdn: Fqdn, spec: ProxySpec): Promise<Draft['certificate']> {
    const sealed = (pem: string, key: string, root: string): Draft['certificate'] => ({
      ...{ pem, root, fingerprint: fingerprintOf(pem) },
      sealedKey: this.fleet.master.sealText(`serving-key/${fqdn}`, key),
    });
    if (spec.tls === 'generated') {
      const issuer = await this.issuerFor(spec);
      const { certificate, key } = await issuer.issueServer([fqdn, ...spec.cnames], spec.subject);
      return sealed(certificate, key, issuer.certificate);
    }
    if (spec.keySecret === undefined) return undefined;
    const secret = await this.fleet.secrets.reveal('keySecret', spec.keySecret);
    const { key, chain } = pairUp([
      readBrought('certificate', spec.certificate),
      readBrought('keySecret', secret),
    ]);
    const { served, root } = splitRoot(chain);
    return sealed(served, key, root);
  }

  /** Uyuni is called only when it has something to learn, so most changes work while it is down. */
  async registration(fqdn: Fqdn, current: Revision | undefined, draft: Draft): Promise<string | undefined> {
    const { fleet } = this;
    const { spec, certificate } = draft;
    const server = await fleet.uyuni();
    if (current?.registration !== undefined && (!server || !renewalsFor(current.spec, spec).registration))
      return current.registration;

    let made: string;
    if (server && (current || spec.registrationSecret === undefined)) {
      const uyuni = new Uyuni(server, await fleet.secrets.reveal('passwordSecret', server.passwordSecret));
      const tls = certificate && { ...this.opened(fqdn, certificate), root: this.fleet.rootOf(draft) };
      made = JSON.stringify(await uyuni.register(fqdn, spec, tls));
    } else made = await fleet.secrets.reveal('registrationSecret', spec.registrationSecret ?? '');
    return fleet.master.sealText(`registration/${fqdn}`, made);
  }

  async tarball(fqdn: Fqdn, draft: Draft): Promise<Buffer> {
    const { fleet } = this;
    const { spec, certificate, incarnation } = draft;
    const parent = (await this.planner.parentRecord(spec.server))?.current;
    const ca = certificate ? this.fleet.rootOf(draft) : (await fleet.servingCa()).certificate;
    const parentRoot = parent?.certificate && this.fleet.rootOf(parent);
    return buildProxyTarball({
      ...{ fqdn, spec },
      serving: { ca, ...(certificate && this.opened(fqdn, certificate)) },
      parentCas: [spec.serverCa, parentRoot === ca ? undefined : parentRoot].join(''),
      httpProxy: await fleet.secrets.httpProxyOf(spec),
      registration:
        draft.registration === undefined ? undefined : this.openedRegistration(fqdn, draft.registration),
      gateway: {
        addresses: this.gateways,
        ca_crt: fleet.fleetCa.certificate,
        identity: identityUri(fleet.id, { kind: 'proxy', name: fqdn, incarnation }),
        enrolment_key: fleet.enrolmentKeyOf(fqdn, draft),
      },
    });
  }

  private issuerFor({ ourCa }: ProxySpec): Promise<Authority> {
    return ourCa ? Promise.resolve(this.fleet.ourServingCa) : this.fleet.servingCa();
  }

  private opened(
    fqdn: Fqdn,
    { pem, sealedKey }: NonNullable<Draft['certificate']>,
  ): { certificate: string; key: string } {
    return { certificate: pem, key: this.fleet.master.openText(`serving-key/${fqdn}`, sealedKey) };
  }

  private openedRegistration(fqdn: Fqdn, sealed: string): Registration {
    return registration.parse(JSON.parse(this.fleet.master.openText(`registration/${fqdn}`, sealed)));
  }
}
