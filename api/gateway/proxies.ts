/** What a proxy's own worker asks of the server, outside of its activities. */
import { fingerprintOf, readCertificates } from '../../adapters/pki/certificates';
import { sameSecret, sha256 } from '../../adapters/pki/digest';
import { publicKeyOfCsr } from '../../adapters/pki/signing-requests';
import type { Fleet } from '../../adapters/store/fleet';
import { bootEnquiry, type BootTerms } from '../../model/boot/sync';
import { readIdentity, shutOut, withNewestKey, type Identity } from '../../model/certificates/identity';
import { BeachheadError, invalid } from '../../model/errors';
import { ignoreDamage } from '../../model/fleet/damage';
import { MAX_BYTES } from '../../model/limits';
import { revisionsOf, syncsBootFiles } from '../../model/proxies/record';
import type { ProxySpec } from '../../model/proxies/setting-schemas';
import { proxyReport, withReport } from '../../model/proxies/status';
import { proxyEnrolmentRequest, ticketRequest, tlsEnquiry, type TlsUpdate } from '../../model/sites/gateway';
import { UPLINK_HEADER } from '../../model/sites/uplinks';
import { endpointOf } from '../../model/values/addresses';
import { bindingWindow } from '../../model/values/link-policy';
import { fqdn, type Fqdn } from '../../model/values/names';
import { certify } from '../../services/certificates/issuing';
import { limitsOf } from '../../services/fleet/site-limits';
import type { Services } from '../../services/services';
import type { AuthenticationLimiter } from './authentication-limiter';
import type { Caller, Callers } from './callers';
import type { GatewayRoutes } from './routes';

export function proxyRoutes(
  app: GatewayRoutes,
  { fleet, operations, planner, revisions, uplinks }: Services,
  callers: Callers,
  limiter: AuthenticationLimiter,
): void {
  app.post('/v1/proxy-enrolment', { schema: { body: proxyEnrolmentRequest } }, async ({ body, ip }) => {
    const identity = await limiter.check(ip, async () => {
      const claimed = readIdentity(`URI:${body.identity}`);
      const name = fqdn.safeParse(claimed?.name).data;
      const record = name && (await fleet.proxies.get(name));
      const revision = revisionsOf(record).find(({ incarnation }) => incarnation === claimed?.incarnation);
      const genuine =
        claimed?.kind === 'proxy' &&
        claimed.fleet === fleet.id &&
        revision !== undefined &&
        sameSecret(fleet.enrolmentKeyOf(claimed.name, revision), body.key);
      if (genuine && !(await fleet.revocations.has(claimed))) return claimed;
      if (
        name &&
        claimed &&
        !revision &&
        (await isAwaitingAdoption(fleet, { ...claimed, kind: 'proxy', name }))
      )
        throw new BeachheadError(
          'Refused',
          'The server has no record of this proxy. See "beachhead proxy list".',
        );
      // An unknown proxy gets the same answer as a wrong key, so that an anonymous client cannot discover proxy names.
      throw new BeachheadError(
        'Revoked',
        'The server does not accept this tarball: its proxy was revoked, removed or has new keys.',
      );
    });

    const { name } = identity;
    const publicKey = publicKeyOfCsr(body.csr);
    const container = sha256(body.container);
    const before = await fleet.enrolments.get(name);
    const enrolment = withNewestKey(before, container);
    if (!enrolment) throw shutOut(identity);

    const reply = await certify(fleet, identity, publicKey);
    const renewing = enrolment === before;
    await fleet.identities.proxy[renewing ? 'offer' : 'begin'](identity, reply.certificate);
    await fleet.enrolments.put(name, enrolment);
    callers.forget(body.identity);
    return reply;
  });

  app.post('/v1/proxy-tls', { schema: { body: tlsEnquiry } }, async (request): Promise<TlsUpdate> => {
    const { name, incarnation } = await callers.identify(request, 'proxy');
    const { presents, wants } = request.body;
    const [leaf] = presents === undefined ? [] : readCertificates('presents', presents);
    // Refuse a certificate with invalid dates, which would break every listing of the fleet's certificates.
    if (leaf && Number.isNaN(Date.parse(leaf.validFrom) + Date.parse(leaf.validTo)))
      throw invalid('presents: has a damaged date');
    const pem = leaf && String(leaf);
    if (pem !== (await fleet.presented.get(name))?.pem)
      await (pem === undefined
        ? fleet.presented.delete(name)
        : fleet.presented.put(name, { format: 1, pem }));

    const own = await revisions.interim.applyTo(
      name,
      revisionsOf(await fleet.proxies.get(name)).filter((each) => each.incarnation === incarnation),
    );
    const wanted = own.filter(({ certificate }) => wants !== undefined && certificate?.fingerprint === wants);
    return revisions.updateFor(name as Fqdn, wanted.length > 0 ? wanted : own, pem && fingerprintOf(pem));
  });

  app.post(
    '/v1/proxy-check-in',
    {
      schema: { body: proxyReport },
      bodyLimit: MAX_BYTES.proxyReport,
      // Authenticate before the body is read, so that an anonymous client cannot make the server parse a large one.
      onRequest: async (request) => {
        await callers.identify(request, 'proxy');
      },
    },
    async (request, reply) => {
      const { kind, name } = await callers.identify(request, 'proxy');
      void reply.header(UPLINK_HEADER, (await uplinks.wantedBy({ kind, name })).digest);
      await fleet.statuses.put(name, withReport(await fleet.statuses.get(name), request.body, Date.now()));
      return {};
    },
  );

  app.post('/v1/boot-terms', { schema: { body: bootEnquiry } }, async (request): Promise<BootTerms> => {
    const spec = await tftpSpecOf(fleet, await callers.identify(request, 'proxy'));
    const newest = await fleet.bootTrees.newest();
    const { bandwidth, windows } = await limitsOf(fleet, spec);
    const { has } = request.body;
    const behind = newest !== undefined && has !== undefined && has !== newest.snapshot;
    const parents = await planner.parentsOf(spec);
    const uyuni = spec.uyuni ? await fleet.uyuni().catch(ignoreDamage) : undefined;
    const above = [...parents, ...(uyuni ? [uyuni.url] : [])].map((url) => endpointOf(new URL(url)).host);
    return {
      snapshot: newest?.snapshot,
      serverNames: [...(newest?.serverNames ?? []), ...above],
      parents,
      httpsPort: spec.tls === 'none' ? 443 : undefined,
      bandwidth,
      window: bindingWindow(windows, Date.now()),
      inTurns: behind && (await operations.running(newest.operation)) !== undefined,
    };
  });

  app.post('/v1/tickets', { schema: { body: ticketRequest } }, async (request) => {
    const { name } = await callers.identify(request, 'proxy');
    const ticket = fleet.secrets.readTicket(name, request.body.ticket);
    if (!ticket || !(await operations.running(ticket.operation)))
      throw new BeachheadError('Refused', `This ticket is not for ${name}, or its operation has ended.`);
    return { value: await fleet.secrets.reveal('tokenSecret', ticket.secret) };
  });
}

/**
 * Whether this is an unknown proxy that an operator may adopt. It must not be told "Revoked", or it would back off for
 * a quarter of an hour. The different answer reveals nothing, since only the proxy and its node know the incarnation.
 */
async function isAwaitingAdoption(fleet: Fleet, identity: Identity): Promise<boolean> {
  if (!(await fleet.unknown.has(identity)) || (await fleet.revocations.has(identity))) return false;
  await fleet.unknown.noteCaller(identity);
  return true;
}

/** Boot files may hold credentials for new machines, so only a proxy that serves them may fetch them. */
export async function tftpSpecOf(fleet: Fleet, { name }: Caller): Promise<ProxySpec> {
  const specs = revisionsOf(await fleet.proxies.get(name)).map(({ spec }) => spec);
  const syncing = specs.find(syncsBootFiles);
  if (syncing) return syncing;
  throw new BeachheadError(
    'Refused',
    specs.some(({ tftp }) => tftp)
      ? `${name} should get its boot files from its parent, and its image or tarball is too old for that. Upgrade it.`
      : `TFTP is turned off for ${name}.`,
  );
}
