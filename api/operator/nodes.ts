import { z } from 'zod';
import { describeCertificate } from '../../adapters/pki/certificates';
import { missingImage } from '../../adapters/store/images';
import { BeachheadError, isErrorCode } from '../../model/errors';
import type { Caller } from '../../model/fleet/access';
import { uplinkFields } from '../../model/fleet/addresses';
import {
  afterLabelling,
  checkControl,
  checkNameIsFree,
  checkStaysWithin,
  labelsForNewNode,
  nameIsTaken,
} from '../../model/fleet/confinement';
import { checkEngine, checkNodeFields } from '../../model/fleet/privileges';
import type { Asker } from '../../model/fleet/scope';
import { accessFields } from '../../model/nodes/access';
import { sameJoin, withoutClusterFields, type JoinRequest, type Offer } from '../../model/nodes/join';
import { joinCommand } from '../../model/nodes/join-token';
import { nodeChangeForm, nodeRequest, type NodeRecord } from '../../model/nodes/record';
import { MESSAGES } from '../../model/operations/steps';
import { idOf } from '../../model/values/names';
import { certificateView, joinLineView, nodeStatus, nodeView, type JoinLineView } from '../../model/views';
import { checkEnrolment } from '../../services/clusters/role-configuration';
import { shutOutNode } from '../../services/fleet/shutting-out';
import { changeNodeSettings } from '../../services/fleet/site-limits';
import { requireUnknownNode } from '../../services/fleet/unknown-sites';
import { accessOf, setAccess } from '../../services/nodes/access/permission';
import { checkSecretsOf } from '../../services/nodes/join-tokens';
import { askerOf, callerOf, scopeOf } from './access';
import { statusOfNode } from './inspection';
import { accept, type OperatorParts, type Routes } from './routes';
import type { Starters } from './starting';

export function nodeStarters(parts: OperatorParts): Starters {
  const { fleet, uplinks } = parts;
  return {
    async join(form, starting) {
      const asker = askerOf(starting.request);
      checkJoin(asker, form);
      const stash = fleet.secrets.stashFor({ kind: 'node', name: form.name });
      const request = { ...form, ...stash.holdPasswordOf(form) };
      const { name, cluster, replace } = request;
      await checkSecretsOf(request, stash);
      if (cluster !== undefined) await checkEnrolment(fleet, cluster, name, request);
      const labels = labelsForNewNode(asker.scope, name);
      // The scope may be a moment behind another server, and these labels would take over a node that it has just added.
      if (labels && (await fleet.nodes.has(name))) throw nameIsTaken(name);
      await stash.save();
      if (labels) await fleet.nodeSettings.put(name, { format: 1, labels });
      await uplinks.resetHttpProxy(name, request.httpProxySecret);
      const record = await fleet.nodes.get(name);
      // The workflow does this too, but only once it has the node's lock.
      if (replace) await shutOutNode(fleet, name, 'replaced');
      // A replacement never reuses a join, because replacing twice must invalidate the first join command.
      const reusable = record && !replace && sameJoin(record.join.request, request) ? record : undefined;
      return invite(parts, asker.caller, request, reusable);
    },

    async adoptNode(input, { start }) {
      await requireUnknownNode(fleet, input.name);
      return start(input);
    },

    async removeNode(input, { start, request }) {
      checkControl(scopeOf(request), input.name);
      await fleet.requireOnRecord({ kind: 'node', name: input.name });
      // The workflow does this too, but Temporal may be down or busy.
      await shutOutNode(fleet, input.name, 'removed');
      return start(input);
    },
  };
}

function checkJoin({ caller, scope }: Asker, request: JoinRequest): void {
  const { name, cluster } = request;
  checkEngine(caller, request);
  checkNameIsFree(scope, { kind: 'node', name });
  checkControl(scope, name);
  if (cluster !== undefined) scope.require({ kind: 'cluster', name: cluster });
}

export function nodeRoutes(app: Routes, parts: OperatorParts): void {
  const { fleet, overview, uplinks } = parts;
  const params = nodeRequest;

  app.post(
    '/nodes/:name/token',
    {
      schema: {
        summary: 'Get the current line, starting the join again if it has ended',
        params,
        response: { 202: joinLineView },
      },
    },
    async (request, reply) => {
      const record = await fleet.requireNode(request.params.name);
      const { state, request: before } = record.join;
      const again = state === 'done' ? withoutClusterFields(before) : before;
      checkJoin(askerOf(request), again);
      return accept(reply, await invite(parts, callerOf(request), { ...again, replace: false }, record));
    },
  );

  app.get(
    '/nodes',
    { schema: { summary: 'List nodes', response: { 200: z.array(nodeView) } } },
    async (request) => (await overview.nodes(scopeOf(request))).map(({ view }) => view),
  );

  app.get(
    '/nodes/:name',
    { schema: { summary: 'Show a node', params, response: { 200: nodeView.extend(accessFields.shape) } } },
    async ({ params: { name } }) => ({
      ...(await overview.node(await fleet.requireNode(name))),
      ...(await accessOf(fleet, name)),
    }),
  );

  app.patch(
    '/nodes/:name',
    {
      schema: {
        summary: "Change a node's labels, bandwidth, window, HTTP proxy or access",
        params,
        body: nodeChangeForm,
        response: { 200: nodeView.extend(uplinkFields.shape).extend(accessFields.shape) },
      },
    },
    async (request) => {
      const { name } = request.params;
      const { access, httpProxy, httpProxySecret, ...settings } = request.body;
      checkNodeFields(callerOf(request), request.body);
      checkStaysWithin(afterLabelling(scopeOf(request), [[name, settings.labels]]), name);
      if (access === 'on') checkControl(scopeOf(request), name);
      await uplinks.setHttpProxy(name, { httpProxy, httpProxySecret });
      await changeNodeSettings(parts, { name, ...settings });
      if (access) await setAccess(fleet, name, access);
      if (httpProxy !== undefined) parts.presence.wake(idOf({ kind: 'node', name }));
      return {
        ...(await overview.node(await fleet.requireNode(name))),
        ...(await uplinks.ofNode(name)),
        ...(await accessOf(fleet, name)),
      };
    },
  );

  app.get(
    '/nodes/:name/status',
    {
      schema: {
        summary: 'Ask a node what it runs',
        params,
        response: { 200: nodeStatus.extend(uplinkFields.shape).extend(accessFields.shape) },
      },
    },
    async (request) => ({
      ...(await statusOfNode(parts, request.params.name, scopeOf(request))),
      ...(await uplinks.ofNode(request.params.name)),
      ...(await accessOf(fleet, request.params.name)),
    }),
  );

  app.get(
    '/nodes/:name/certificates',
    {
      schema: {
        summary: "List a node's and its proxies' certificates",
        params,
        response: { 200: z.array(certificateView) },
      },
    },
    async ({ params: { name } }) => {
      const { identity } = await fleet.requireNode(name);
      const [issued, fqdns] = await Promise.all([fleet.identities.node.get(name), fleet.proxiesOn(name)]);
      const proxies = await Promise.all(fqdns.map(async (fqdn) => (await fleet.proxies.get(fqdn))?.current));
      return [
        ...(issued && issued.incarnation === identity?.incarnation
          ? [describeCertificate('node', issued.pem)]
          : []),
        ...proxies.flatMap((current) =>
          current?.certificate ? describeCertificate('proxy', current.certificate.pem) : [],
        ),
      ];
    },
  );
}

/** Returns the join command of `earlier`'s join if that still has a valid secret, and otherwise starts a new join. */
async function invite(
  parts: OperatorParts,
  by: Caller,
  request: JoinRequest,
  earlier: NodeRecord | undefined,
): Promise<JoinLineView> {
  const { fleet, operations, joinTokens, overview, joinScriptDigest } = parts;
  const { name } = request;
  const offerOf = (operation: string): Promise<Offer | undefined> =>
    operations.update(operation, MESSAGES.offer);

  let offer = earlier?.join.state === 'open' ? await offerOf(earlier.join.operation) : undefined;
  if (!offer) {
    const { id } = await operations.start('join', request, { by });
    offer = await offerOf(id);
    if (!offer) {
      const { code, message } = (await operations.show(id)).error ?? {};
      throw new BeachheadError(
        isErrorCode(code) ? code : 'Conflict',
        `${id} ended before it had a secret. ${message ?? ''}`,
      );
    }
  }

  const record = await fleet.requireNode(name);
  const warnings = (await fleet.images.find('node')) ? [] : [missingImage('node')];
  if (record.joinedAt) {
    warnings.push(
      `${name} has joined already. This line joins it again; for a rebuilt, dead or stolen host, add --replace.`,
    );
  }
  return {
    ...(await overview.node(record)),
    joinCommand: joinCommand(
      await joinTokens.token(record, offer.invitation, offer.attempt),
      joinScriptDigest,
    ),
    expiresAt: new Date(offer.expiresAt).toISOString(),
    attempt: offer.attempt,
    warnings,
  };
}
