import { randomBytes } from 'node:crypto';
import { fingerprintOf } from '../../adapters/pki/certificates';
import { buildProxyTarball } from '../../adapters/proxy-tarball';
import { BeachheadError, noSuchProxy } from '../../model/errors';
import { identityUri } from '../../model/identity';
import type { Fqdn } from '../../model/names';
import {
  revision,
  viewOfProxy,
  type Draft,
  type ProxyRecord,
  type ProxyRequest,
  type ProxySpec,
} from '../../model/proxy';
import { checkSameProxy, deploymentOf, renewalsFor } from '../../model/proxy-plan';
import type { Deployment } from '../../model/site';
import type { ProxyView } from '../../model/views';
import type { ControlParts } from './parts';

interface Named {
  fqdn: Fqdn;
}

export interface DraftOrder extends Named {
  spec: ProxySpec;
  operation: string;
  /** The present host is no longer trusted: make new keys, and keep the image that the proxy had. */
  rekey?: boolean;
}

export const proxyActivities = ({ fleet, planner, gateways }: ControlParts) => {
  const drafted = async (fqdn: Fqdn): Promise<ProxyRecord & { draft: Draft }> => {
    const record = await fleet.proxies.get(fqdn);
    if (!record?.draft) throw new BeachheadError('Corrupt', `The record of ${fqdn} changed under its lock.`);
    return { ...record, draft: record.draft };
  };

  /** Revokes a revision's identity, unless the revision that lives on has the same one. */
  const retire = async (
    fqdn: Fqdn,
    ending?: { incarnation: string },
    living?: { incarnation: string },
  ): Promise<void> => {
    if (!ending || ending.incarnation === living?.incarnation) return;
    await fleet.revocations.add(
      { kind: 'proxy', name: fqdn, incarnation: ending.incarnation },
      'no longer in use',
    );
  };

  return {
    async findProxy({ fqdn }: Named): Promise<{ spec?: ProxySpec; deployment?: Deployment } | undefined> {
      const record = await fleet.proxies.get(fqdn);
      if (!record) return undefined;
      const { current } = record;
      return {
        spec: current?.spec,
        deployment: current && deploymentOf(fqdn, current, fleet.servingCa.certificate),
      };
    },

    /** `existing` is set if this very proxy is there already. */
    async planOnboarding(request: ProxyRequest): Promise<{ spec: ProxySpec; existing?: ProxyView }> {
      const [spec, record] = await Promise.all([planner.specOfNew(request), fleet.proxies.get(request.fqdn)]);
      if (!record?.current) return { spec };
      checkSameProxy(request.fqdn, record.current.spec, spec);
      return { spec, existing: viewOfProxy(record) };
    },

    planUpdate(request: ProxyRequest): Promise<{ before: ProxySpec; after: ProxySpec }> {
      return planner.change(request);
    },

    async openDraft({ fqdn, spec, operation, rekey = false }: DraftOrder): Promise<void> {
      const record = (await fleet.proxies.get(fqdn)) ?? { format: 1, fqdn };
      const { current } = record;
      const renew =
        current && !rekey ? renewalsFor(current.spec, spec) : { identity: true, certificate: true };
      const identity =
        current && !renew.identity
          ? { incarnation: current.incarnation, enrolmentKey: current.enrolmentKey }
          : {
              incarnation: randomBytes(8).toString('hex'),
              enrolmentKey: fleet.master.sealText(
                `enrolment-key/${fqdn}`,
                randomBytes(32).toString('base64url'),
              ),
            };
      const image = spec.node && (rekey ? current?.image : await fleet.images.require('proxy'));
      const certificate = renew.certificate ? undefined : current?.certificate;
      // A workflow that was terminated had no chance to drop its draft.
      await retire(fqdn, record.draft, current);
      await fleet.proxies.put(fqdn, {
        ...record,
        draft: { operation, spec, ...identity, image, certificate },
      });
      // Removal deletes a node and then looks for its proxies. Looking in the other order, one of us sees the other.
      await planner.checkNode(spec);
    },

    async issueCertificate({ fqdn }: Named): Promise<string> {
      const record = await drafted(fqdn);
      if (record.draft.certificate) return record.draft.certificate.fingerprint;
      const { certificate: pem, key } = await fleet.servingCa.issueServer([
        fqdn,
        ...record.draft.spec.cnames,
      ]);
      const certificate = {
        pem,
        fingerprint: fingerprintOf(pem),
        sealedKey: fleet.master.sealText(`serving-key/${fqdn}`, key),
      };
      await fleet.proxies.put(fqdn, { ...record, draft: { ...record.draft, certificate } });
      return certificate.fingerprint;
    },

    /** Returns what the proxy's node needs to run it, if it has a node. */
    async storeTarball({ fqdn }: Named): Promise<Deployment | undefined> {
      const { draft, ...record } = await drafted(fqdn);
      const { spec, certificate, incarnation } = draft;
      if (!certificate) throw new BeachheadError('Corrupt', `${fqdn} has no certificate to pack.`);
      const contents = await buildProxyTarball({
        fqdn,
        spec,
        serving: {
          ca: fleet.servingCa.certificate,
          certificate: certificate.pem,
          key: fleet.master.openText(`serving-key/${fqdn}`, certificate.sealedKey),
        },
        gateway: {
          addresses: gateways,
          ca_crt: fleet.fleetCa.certificate,
          identity: identityUri(fleet.id, { kind: 'proxy', name: fqdn, incarnation }),
          enrolment_key: fleet.master.openText(`enrolment-key/${fqdn}`, draft.enrolmentKey),
        },
      });
      const packed = { ...draft, certificate, tarball: await fleet.tarballs.put(fqdn, contents) };
      await fleet.proxies.put(fqdn, { ...record, draft: packed });
      return deploymentOf(fqdn, packed, fleet.servingCa.certificate);
    },

    /** Makes the operation's draft current, if it has one, and records whether the node runs the result. */
    async commitProxy(order: Named & { operation: string; deployed: boolean }): Promise<ProxyView> {
      const { fqdn, operation, deployed } = order;
      const record = await fleet.proxies.get(fqdn);
      // Any other draft was left by a workflow that was terminated.
      const current = record?.draft?.operation === operation ? revision.parse(record.draft) : record?.current;
      if (!current) throw noSuchProxy(fqdn);
      for (const ending of [record?.current, record?.draft]) await retire(fqdn, ending, current);
      const committed: ProxyRecord = {
        format: 1,
        fqdn,
        current,
        undeployed: current.spec.node !== undefined && !deployed,
      };
      await fleet.proxies.put(fqdn, committed);
      await fleet.tarballs.prune(fqdn, current.tarball.digest);
      return viewOfProxy(committed);
    },

    /** `unsure` says that the node may have started the draft before it heard of the cancellation. */
    async dropDraft({ fqdn, unsure }: Named & { unsure: boolean }): Promise<void> {
      const record = await fleet.proxies.get(fqdn);
      if (!record?.draft) return;
      await retire(fqdn, record.draft, record.current);
      await fleet.tarballs.prune(fqdn, record.current?.tarball.digest);
      if (!record.current) await fleet.proxies.delete(fqdn);
      else {
        const undeployed =
          record.undeployed === true || (unsure && record.draft.spec.node === record.current.spec.node);
        await fleet.proxies.put(fqdn, { ...record, draft: undefined, undeployed });
      }
    },

    async deleteProxy({ fqdn }: Named): Promise<void> {
      const record = await fleet.proxies.get(fqdn);
      await retire(fqdn, record?.current);
      await retire(fqdn, record?.draft);
      await fleet.tarballs.prune(fqdn, undefined);
      await fleet.proxies.delete(fqdn);
    },
  } as const;
};
