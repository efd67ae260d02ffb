import { isDeepStrictEqual } from 'node:util';
import { appliesTo, withInterim } from '../../model/certificates/interim';
import { pathOf, type Job } from '../../model/certificates/requests';
import { BeachheadError, noSuchProxy } from '../../model/errors';
import { isTarballCurrent } from '../../model/fleet/addresses';
import type { ImageSource } from '../../model/fleet/images';
import type { DraftRequest, RenewalDraft } from '../../model/proxies/drafts';
import { checkSameProxy, deploymentOf, renewalsFor } from '../../model/proxies/plan';
import {
  revision,
  viewOfProxy,
  type Draft,
  type ProxyRecord,
  type ProxyRequest,
} from '../../model/proxies/record';
import type { ProxySpec } from '../../model/proxies/setting-schemas';
import type { Deployment } from '../../model/sites/engine';
import { idOf, type Fqdn } from '../../model/values/names';
import type { ProxyView } from '../../model/views';
import { announceLimits } from '../fleet/site-limits';
import type { Services } from '../services';
import { expiryOfSupplied } from './expiry';
import { dropSecretsOf, forgetProxy, retireRevision } from './removal';
import { checkRoomOn } from './selection';

interface Named {
  fqdn: Fqdn;
}

/** A proxy changes by a draft, which becomes current in one write or is dropped whole. The caller holds its lock. */
export const proxyDrafts = (services: Services) => {
  const { fleet, operations, planner, revisions } = services;
  const drafted = async (fqdn: Fqdn): Promise<ProxyRecord & { draft: Draft }> => {
    const record = await fleet.proxies.get(fqdn);
    if (!record?.draft) throw new BeachheadError('Corrupt', `The record of ${fqdn} changed under its lock.`);
    return { ...record, draft: record.draft };
  };

  /** More platforms may have been pushed since a proxy got its image, and its next host may need one of them. */
  const withNewPlatforms = async (image: ImageSource): Promise<ImageSource> => {
    const stored = await fleet.images.find('proxy');
    return stored?.reference === image.reference ? stored : image;
  };

  return {
    async findProxy({ fqdn }: Named): Promise<{ spec?: ProxySpec; deployment?: Deployment } | undefined> {
      const record = await fleet.proxies.get(fqdn);
      if (!record) return undefined;
      const { current } = record;
      return {
        spec: current?.spec,
        deployment: current && deploymentOf(fqdn, current, fleet.authorities.rootOf(current)),
      };
    },

    /** `existing` is set if the proxy exists already, with the same settings. */
    async planOnboarding(request: ProxyRequest): Promise<{ spec: ProxySpec; existing?: ProxyView }> {
      const [spec, record] = await Promise.all([planner.specOfNew(request), fleet.proxies.get(request.fqdn)]);
      if (!record?.current) return { spec };
      checkSameProxy(request.fqdn, record.current.spec, spec);
      return { spec, existing: viewOfProxy(record) };
    },

    /** `image` and `tarball` are those of the proxy as it is, to tell afterwards whether it has changed. */
    async planUpdate(request: ProxyRequest): Promise<{
      before: ProxySpec;
      after: ProxySpec;
      image?: string;
      tarball: string;
      warnings?: string[];
    }> {
      const { before, after } = await planner.change(request);
      const { current } = await fleet.requireOnboarded(request.fqdn);
      const expired = expiryOfSupplied(request.fqdn, after);
      // A node proves a container by a handshake, which this certificate would fail after the old container had stopped.
      if (expired && after.node !== undefined) throw expired;
      return {
        before,
        after,
        image: current.image?.reference,
        tarball: current.tarball.digest,
        warnings: expired && [expired.message],
      };
    },

    /** Returns `first` for a proxy that has had no revision, and so has no container. */
    async openDraft(
      { fqdn, operation, rekey = false, upgrade = false, spec }: DraftRequest,
      isRetry: boolean,
    ): Promise<'first' | undefined> {
      const record = (await fleet.proxies.get(fqdn)) ?? { format: 1, fqdn };
      const { current, draft } = record;
      // On a retry, keep the draft that the first attempt wrote. A second draft would get a new identity, and the first
      // identity would stay on the revocation list for ever.
      const written = isRetry && draft?.operation === operation && isDeepStrictEqual(draft.spec, spec);
      if (!written) {
        const inherited = await revisions.inherit(
          fqdn,
          await revisions.interim.currentOf(record),
          spec,
          rekey,
        );
        const kept = upgrade ? undefined : current?.image;
        const image = spec.node && (await withNewPlatforms(kept ?? (await fleet.images.require('proxy'))));
        // A workflow that was terminated had no chance to drop its draft.
        await retireRevision(fleet, fqdn, draft, current);
        await fleet.proxies.put(fqdn, { ...record, draft: { operation, spec, ...inherited, image } });
      }
      // Check the node after writing the draft. A removal marks the node and then lists its proxies, so if the two
      // race, at least one of them sees the other.
      await planner.checkNode(spec);
      if (spec.node !== undefined && spec.node !== current?.spec.node) await checkRoomOn(fleet, spec.node);
      return current ? undefined : 'first';
    },

    async issueCertificate({ fqdn }: Named): Promise<'kept' | 'new'> {
      const record = await drafted(fqdn);
      const certificate = record.draft.certificate ?? (await revisions.certificate(fqdn, record.draft.spec));
      await fleet.proxies.put(fqdn, { ...record, draft: { ...record.draft, certificate } });
      const inService = (await revisions.interim.currentOf(record))?.certificate;
      return certificate?.fingerprint === inService?.fingerprint ? 'kept' : 'new';
    },

    async registerAtUyuni({ fqdn }: Named): Promise<'kept' | 'new'> {
      const { draft, ...record } = await drafted(fqdn);
      const registration = draft.registration ?? (await revisions.registration(fqdn, record.current, draft));
      await fleet.proxies.put(fqdn, { ...record, draft: { ...draft, registration } });
      return registration === record.current?.registration ? 'kept' : 'new';
    },

    /** Returns what the proxy's node needs to run it, if it has a node. */
    async storeTarball({ fqdn }: Named): Promise<Deployment | undefined> {
      const { draft, ...record } = await drafted(fqdn);
      const packed = await revisions.pack(fqdn, draft);
      await fleet.proxies.put(fqdn, { ...record, draft: packed });
      return deploymentOf(fqdn, packed, fleet.authorities.rootOf(packed));
    },

    /**
     * Returns the deployment that the node should start now. If the certificate was renewed or became due while the
     * operation waited, this writes a new draft, which the operation later commits.
     */
    async refreshDeployment({
      fqdn,
      operation,
    }: Named & { operation: string }): Promise<Deployment | undefined> {
      const [record, interim] = await Promise.all([fleet.requireProxy(fqdn), revisions.interim.get(fqdn)]);
      const { current, draft } = record;
      let chosen = revision.parse(draft?.operation === operation ? draft : current);
      const inService = current && withInterim(current, interim).certificate?.fingerprint;
      const certificate = await revisions.certificateToStart(fqdn, withInterim(chosen, interim), inService);
      if (certificate?.fingerprint !== chosen.certificate?.fingerprint) {
        const packed = await revisions.pack(fqdn, { ...chosen, certificate, operation });
        if (draft?.operation !== operation) await retireRevision(fleet, fqdn, draft, current);
        await fleet.proxies.put(fqdn, { ...record, draft: packed });
        chosen = packed;
      }
      return deploymentOf(fqdn, chosen, fleet.authorities.rootOf(chosen));
    },

    /**
     * The fingerprint of the draft's certificate, if it is new and the running container could load it without a
     * restart.
     */
    async findLiveChange({ fqdn }: Named): Promise<string | undefined> {
      const { current, draft } = await drafted(fqdn);
      const { fingerprint } = draft.certificate ?? {};
      if (current?.incarnation !== draft.incarnation || current.spec.tls === 'none') return undefined;
      const enrolled = await fleet.identities.proxy.of({ name: fqdn, incarnation: current.incarnation });
      return enrolled && fingerprint !== current.certificate?.fingerprint ? fingerprint : undefined;
    },

    /**
     * Drafts the proxy with unchanged settings, the current roots, and a new certificate if the job asks for one.
     * Returns undefined if nothing needs to change.
     */
    async draftRenewal({
      fqdn,
      operation,
      reason,
      replaces,
    }: Named & Pick<Job, 'reason' | 'replaces'> & { operation: string }): Promise<RenewalDraft | undefined> {
      const record = await fleet.proxies.get(fqdn);
      const current = await revisions.interim.currentOf(record);
      if (!record || !current || (await revisions.isRevoked(fqdn, current))) return undefined;
      const successor = await revisions.successor(fqdn, current, { reason, replaces });
      const { digest } = await fleet.authorities.read();
      if (!successor && isTarballCurrent(current, digest, revisions.gateways)) return undefined;

      const certificate = successor ?? current.certificate;
      await retireRevision(fleet, fqdn, record.draft, current);
      await fleet.proxies.put(fqdn, {
        ...record,
        draft: await revisions.pack(fqdn, { ...current, certificate, operation }),
      });
      return {
        fingerprint: successor?.fingerprint,
        enrolled: (await fleet.enrolments.get(fqdn)) !== undefined,
        deployed: record.undeployed !== true,
      };
    },

    /** Makes the operation's draft current, if it has one, and records whether the node runs the result. */
    async commitProxy(
      input: Named & { operation: string; deployed: boolean },
      isRetry: boolean,
    ): Promise<ProxyView> {
      const { fqdn, operation, deployed } = input;
      const record = await fleet.proxies.get(fqdn);
      // Any other draft was left by a workflow that was terminated.
      const current = record?.draft?.operation === operation ? revision.parse(record.draft) : record?.current;
      if (!current) throw noSuchProxy(fqdn);
      for (const ending of [record?.current, record?.draft])
        await retireRevision(fleet, fqdn, ending, current);
      const committed: ProxyRecord = {
        format: 1,
        fqdn,
        current,
        undeployed: current.spec.node !== undefined && !deployed,
      };
      await fleet.proxies.put(fqdn, committed);
      await fleet.tarballs.prune(fqdn, current.tarball.digest);
      await dropSecretsOf(fleet, fqdn, record?.current, current);
      // A renewal that failed for another certificate or another CA must not go on counting against the proxy's health.
      const before = record?.current;
      if (
        current.certificate?.fingerprint !== before?.certificate?.fingerprint ||
        current.spec.ourCa !== before?.spec.ourCa
      )
        await fleet.renewalFailures.delete(pathOf({ role: 'proxy', name: fqdn }));
      const interim = await revisions.interim.get(fqdn);
      if (interim && !appliesTo(interim, current)) await revisions.interim.delete(fqdn);
      // A retry cannot tell whether the limits changed, because the record is written already, so it always signals.
      if (isRetry || renewalsFor(record?.current?.spec ?? current.spec, current.spec).limits)
        await announceLimits(operations, fqdn);
      // Its node keeps a copy of the record, and its check-in shows whether it has the proxy.
      if (current.spec.node !== undefined)
        services.presence.wake(idOf({ kind: 'node', name: current.spec.node }));
      return viewOfProxy(committed);
    },

    /**
     * Returns what stays on record, if anything. `unsure` says that the node may have started the draft before it heard
     * of the cancellation.
     */
    async dropDraft({
      fqdn,
      unsure,
    }: Named & { unsure: boolean }): Promise<{ node?: string; tarball: string } | undefined> {
      const record = await fleet.proxies.get(fqdn);
      const kept = record?.current && {
        node: record.current.spec.node,
        tarball: record.current.tarball.digest,
      };
      if (!record?.draft) return kept;
      await retireRevision(fleet, fqdn, record.draft, record.current);
      await fleet.tarballs.prune(fqdn, record.current?.tarball.digest);
      if (!record.current) await forgetProxy(services, fqdn);
      else {
        await dropSecretsOf(fleet, fqdn, record.draft, record.current);
        const undeployed =
          record.undeployed === true || (unsure && record.draft.spec.node === record.current.spec.node);
        await fleet.proxies.put(fqdn, { ...record, draft: undefined, undeployed });
      }
      return kept;
    },
  } as const;
};
