import { randomBytes, X509Certificate } from 'node:crypto';
import { buildProxyTarball } from '../../adapters/formats/proxy-tarball';
import { factsOf, fingerprintOf } from '../../adapters/pki/certificates';
import { pairUp, splitRoot } from '../../adapters/pki/chains';
import { sha256 } from '../../adapters/pki/digest';
import type { Trust } from '../../adapters/pki/trust';
import { readUserSupplied } from '../../adapters/pki/user-supplied';
import type { Fleet } from '../../adapters/store/fleet';
import { InterimCertificates } from '../../adapters/store/interim-certificates';
import { Uyuni } from '../../adapters/uyuni/uyuni';
import { identityUri } from '../../model/certificates/identity';
import { reasonToRenew } from '../../model/certificates/renewal-policy';
import type { Job } from '../../model/certificates/requests';
import { noSuchProxy } from '../../model/errors';
import { ignoreDamage } from '../../model/fleet/damage';
import type { GatewayAccess } from '../../model/proxies/files';
import { renewalsFor } from '../../model/proxies/plan';
import type { Draft, Revision } from '../../model/proxies/record';
import type { ProxySpec } from '../../model/proxies/setting-schemas';
import { keepingKeys } from '../../model/proxies/ssh-keys';
import { registration, type Registration } from '../../model/proxies/uyuni';
import type { TlsUpdate } from '../../model/sites/gateway';
import type { Fqdn } from '../../model/values/names';
import { issueServing, obstacleTo } from '../certificates/serving';
import { expiryOfSupplied, hasExpired } from './expiry';
import type { ProxyPlanner } from './planner';
import { registryLoginsOf } from './secrets';

/** Makes the parts of a proxy's revision. Secrets are opened and sealed here, and go no further. */
export class ProxyRevisions {
  readonly interim: InterimCertificates;

  constructor(
    private readonly fleet: Fleet,
    private readonly planner: ProxyPlanner,
    readonly gateways: string[],
  ) {
    this.interim = new InterimCertificates(fleet.store);
  }

  /** The identity and certificate that a new revision keeps from the current one. Makes a new identity if needed. */
  async inherit(
    fqdn: Fqdn,
    current: Revision | undefined,
    spec: ProxySpec,
    rekey: boolean,
  ): Promise<Pick<Draft, 'incarnation' | 'enrolmentKey' | 'certificate'>> {
    const renew = current && renewalsFor(current.spec, spec);
    const revoked = current && (await this.isRevoked(fqdn, current));
    const kept = rekey || revoked || renew?.identity ? undefined : current;
    const stale =
      kept === undefined ||
      renew?.certificate === true ||
      hasExpired(kept) ||
      ((await this.hasOtherIssuer(kept, spec)) && (await this.canReissue(fqdn, spec)));
    // Beachhead cannot reissue a user-supplied certificate, so it stays until the user supplies another.
    const userSupplied = spec.certificate !== undefined && spec.certificate === current?.spec.certificate;
    const newKey = (): string =>
      this.fleet.master.sealText(`enrolment-key/${fqdn}`, randomBytes(32).toString('base64url'));
    return {
      incarnation: kept?.incarnation ?? randomBytes(8).toString('hex'),
      enrolmentKey: kept?.enrolmentKey ?? newKey(),
      certificate: userSupplied || !stale ? current?.certificate : undefined,
    };
  }

  isRevoked(name: Fqdn, { incarnation }: Pick<Revision, 'incarnation'>): Promise<boolean> {
    return this.fleet.revocations.has({ kind: 'proxy', name, incarnation });
  }

  /** Whether another CA would sign the certificate now, as after `cert import-ca` or during a rotation. */
  async hasOtherIssuer({ certificate }: Pick<Revision, 'certificate'>, spec: ProxySpec): Promise<boolean> {
    if (spec.tls !== 'generated' || !certificate) return false;
    const issuer = (await this.fleet.authorities.read()).issuerFor(spec);
    return (
      !issuer.signed(new X509Certificate(certificate.pem)) || !certificate.pem.endsWith(issuer.intermediates)
    );
  }

  /** Gives nothing for a proxy without TLS, or whose certificate is to be placed by hand. */
  async certificate(fqdn: Fqdn, spec: ProxySpec): Promise<Draft['certificate']> {
    const sealed = (pem: string, key: string, root: string): Draft['certificate'] => ({
      pem,
      root,
      fingerprint: fingerprintOf(pem),
      sealedKey: this.fleet.master.sealText(`serving-key/${fqdn}`, key),
    });
    if (spec.tls === 'generated') {
      const issuer = (await this.fleet.authorities.read()).issuerFor(spec);
      const { certificate, key } = await issueServing(issuer, fqdn, spec, this.fleet.policy.lifetimes.proxy);
      return sealed(certificate, key, issuer.certificate);
    }
    if (spec.keySecret === undefined) return undefined;
    const secret = await this.fleet.secrets.reveal('keySecret', spec.keySecret);
    const { key, chain } = pairUp([
      readUserSupplied('certificate', spec.certificate),
      readUserSupplied('keySecret', secret),
    ]);
    const { served, root } = splitRoot(chain);
    return sealed(served, key, root);
  }

  /**
   * A new certificate for a renewal. Returns undefined if the job needs none, or the one that it `replaces` is gone.
   */
  async successor(
    fqdn: Fqdn,
    { spec, certificate }: Revision,
    { reason, replaces }: Pick<Job, 'reason' | 'replaces'>,
  ): Promise<Draft['certificate']> {
    const wanted = reason !== 'roots' && spec.tls === 'generated' && certificate?.fingerprint === replaces;
    return wanted ? this.certificate(fqdn, spec) : undefined;
  }

  /**
   * The certificate to start a revision with now, which may be months after the revision was made. It is reissued if it
   * is due. Sweeps renew the certificate that is `inService`, so that one is reissued here only if it has expired.
   * Throws if the user supplied it and it has expired.
   */
  async certificateToStart(
    fqdn: Fqdn,
    revision: Omit<Revision, 'tarball'>,
    inService: string | undefined,
  ): Promise<Draft['certificate']> {
    const { spec, certificate } = revision;
    const expired = expiryOfSupplied(fqdn, spec);
    if (expired) throw expired;
    if (spec.tls !== 'generated' || !certificate || (await this.isRevoked(fqdn, revision)))
      return certificate;
    const rightIssuer = !(await this.hasOtherIssuer(revision, spec));
    const facts = { ...factsOf(new X509Certificate(certificate.pem)), rightIssuer };
    const wanted = { lifetime: this.fleet.policy.lifetimes.proxy };
    const due =
      certificate.fingerprint !== inService &&
      reasonToRenew({ role: 'proxy', name: fqdn, facts, wanted }, Date.now()) !== undefined;
    const stale = Date.now() >= facts.notAfter || (due && (await this.canReissue(fqdn, spec)));
    return stale ? this.certificate(fqdn, spec) : certificate;
  }

  /** Calls Uyuni only if a setting that it registers has changed, so most changes work while Uyuni is down. */
  async registration(fqdn: Fqdn, current: Revision | undefined, draft: Draft): Promise<string | undefined> {
    const { fleet } = this;
    const { spec, certificate } = draft;
    const server = await fleet.uyuni();
    if (current?.registration !== undefined && (!server || !renewalsFor(current.spec, spec).registration))
      return current.registration;

    let made: string;
    if (server && (current || spec.registrationSecret === undefined)) {
      const uyuni = new Uyuni(server, await fleet.secrets.reveal('passwordSecret', server.passwordSecret));
      const tls = certificate && { ...this.opened(fqdn, certificate), root: fleet.authorities.rootOf(draft) };
      made = JSON.stringify(
        keepingKeys(this.registrationOf(fqdn, current), await uyuni.register(fqdn, spec, tls)),
      );
    } else made = await fleet.secrets.reveal('registrationSecret', spec.registrationSecret ?? '');
    return fleet.master.sealText(`registration/${fqdn}`, made);
  }

  /** Puts the draft's tarball in the store. */
  async pack(fqdn: Fqdn, draft: Draft): Promise<Draft & Revision> {
    const { tarball, ...digests } = await this.build(fqdn, draft);
    return {
      ...draft,
      ...digests,
      gateways: this.gateways,
      tarball: await this.fleet.tarballs.put(fqdn, tarball),
    };
  }

  async build(
    fqdn: Fqdn,
    draft: Omit<Revision, 'tarball'>,
  ): Promise<{ tarball: Buffer; configuration: string; roots: string }> {
    const { fleet } = this;
    const { spec, certificate, incarnation } = draft;
    const trust = await fleet.authorities.read();
    const ca = certificate ? fleet.authorities.rootOf(draft) : trust.serving.certificate;
    const parentRoots = (await this.rootsOfParent(spec, trust)).filter((root) => root !== ca);
    const lasting = {
      fqdn,
      spec,
      httpProxy: await fleet.secrets.httpProxyOf(spec),
      registryLogins: await registryLoginsOf(spec, fleet.secrets),
      registration: this.registrationOf(fqdn, draft),
      keysAbove: spec.uyuni ? await this.sshKeysAbove(spec) : [],
    };
    const gateway = (root: string): GatewayAccess => ({
      addresses: this.gateways,
      ca_crt: root,
      identity: identityUri(fleet.id, { kind: 'proxy', name: fqdn, incarnation }),
      enrolment_key: fleet.enrolmentKeyOf(fqdn, draft),
    });
    const tarball = await buildProxyTarball({
      ...lasting,
      serving: { ca, ...(certificate && this.opened(fqdn, certificate)) },
      parentCas: [spec.serverCa, ...parentRoots].join(''),
      gateway: gateway(trust.fleet.certificate),
    });
    const bare = await buildProxyTarball({
      ...lasting,
      serving: { ca: spec.tls === 'none' ? '' : 'any' },
      parentCas: spec.serverCa ?? '',
      gateway: gateway(''),
    });
    return { tarball, configuration: sha256(bare), roots: trust.digest };
  }

  /**
   * The certificate and CAs that a running container needs to match one of `revisions`. If it presents none of their
   * certificates, it gets the first revision's.
   */
  async updateFor(
    fqdn: Fqdn,
    revisions: Omit<Revision, 'tarball'>[],
    presents: string | undefined,
  ): Promise<TlsUpdate> {
    const [revision] = revisions;
    if (!revision) throw noSuchProxy(fqdn);
    const { spec, certificate } = revision;
    const trust = await this.fleet.authorities.readServing();
    const roots = { parentCas: await this.rootsOfParent(spec, trust), retiredCas: trust.retired('serving') };
    if (presents !== undefined && revisions.some((each) => each.certificate?.fingerprint === presents))
      return roots;
    if (!certificate) return { ...roots, certificate: null };
    const { key } = this.opened(fqdn, certificate);
    const root = this.fleet.authorities.rootOf(revision);
    return { ...roots, certificate: { pem: certificate.pem, key, root, brought: spec.tls === 'own' } };
  }

  /** If not, a certificate that still works is kept, so that an upgrade or an unrelated change can go on. */
  private async canReissue(fqdn: Fqdn, spec: ProxySpec): Promise<boolean> {
    return !(await obstacleTo((await this.fleet.authorities.read()).issuerFor(spec), fqdn, spec));
  }

  /** The roots to trust for the parent. Empty unless the parent is one of our own proxies. */
  private async rootsOfParent({ server }: ProxySpec, trust: Trust): Promise<string[]> {
    const parent = (await this.planner.parentRecord(server))?.current;
    return parent?.certificate ? trust.forClientsOf(parent.spec, this.fleet.authorities.rootOf(parent)) : [];
  }

  private opened(
    fqdn: Fqdn,
    { pem, sealedKey }: NonNullable<Draft['certificate']>,
  ): { certificate: string; key: string } {
    return { certificate: pem, key: this.fleet.master.openText(`serving-key/${fqdn}`, sealedKey) };
  }

  /**
   * The lasting key of a parent in this fleet, and the server's. Uyuni names only the parent's newest, yet connects
   * straight to a proxy unless that proxy's host is one of its minions.
   */
  private async sshKeysAbove(spec: ProxySpec): Promise<string[]> {
    const parents = await this.planner.parentsOf(spec);
    const keysOf = async (server: string | undefined): Promise<Registration['ssh']> => {
      const record = server && (await this.planner.parentRecord(server).catch(ignoreDamage));
      return record ? this.registrationOf(record.fqdn, record.current)?.ssh : undefined;
    };
    const uyuni = await this.fleet.uyuni();
    const endsAtUyuni =
      uyuni && new URL(uyuni.url).hostname === new URL(parents.at(-1) ?? spec.server).hostname;
    const [parent, topmost] = await Promise.all([keysOf(spec.server), keysOf(parents.at(-2))]);
    return [parent?.server_ssh_push_pub, endsAtUyuni ? topmost?.server_ssh_key_pub : undefined].filter(
      (key) => key !== undefined,
    );
  }

  private registrationOf(
    fqdn: Fqdn,
    revision: Pick<Revision, 'registration'> | undefined,
  ): Registration | undefined {
    if (revision?.registration === undefined) return undefined;
    return registration.parse(
      JSON.parse(this.fleet.master.openText(`registration/${fqdn}`, revision.registration)),
    );
  }
}
