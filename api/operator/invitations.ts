/** Invitations, and the requests of the hosts that have used one. */
import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { missingImage } from '../../adapters/store/images';
import { BeachheadError, isErrorCode } from '../../model/errors';
import {
  cloudInitFor,
  hostChoice,
  invitationForm,
  issuedInvitation,
  listedInvitation,
  shownKey,
  waitingHost,
} from '../../model/nodes/invitations';
import { joinCommand } from '../../model/nodes/join-token';
import { MESSAGES } from '../../model/operations/steps';
import { labelsOf } from '../../model/values/labels';
import {
  findHost,
  rejectHost,
  viewOfRequest,
  waitingRequests,
  type Visible,
} from '../../services/nodes/invited-hosts';
import { listInvitations, openInvitation, revokeInvitation } from '../../services/nodes/invitations';
import { scopeOf } from './access';
import type { OperatorParts, Routes } from './routes';
import type { Starters } from './starting';

/** An invitation, and the hosts that ask with it, belong to the callers whose selector its labels match. */
function visibleTo(request: FastifyRequest): Visible {
  return ({ labels }) => scopeOf(request).admitsLabels(labels);
}

export function invitationStarters({ fleet, operations }: OperatorParts): Starters {
  return {
    async approveNode(choice, { start, request }) {
      const [{ name, invitation, keyDigest }] = await findHost(fleet, choice, visibleTo(request));
      // A node of that name would bring another region's new cluster within the caller's selector.
      if (scopeOf(request).isInSharedCluster(name))
        throw new BeachheadError('Conflict', `The name ${name} is taken. Give the host another host name.`);
      const { operation } = await start({ name, invitation, keyDigest });
      // The operation lasts until the host has joined, so only its first step is waited for.
      if (!(await operations.update<boolean>(operation.id, MESSAGES.admitted))) {
        const { error } = await operations.show(operation.id);
        if (error) throw new BeachheadError(isErrorCode(error.code) ? error.code : 'Conflict', error.message);
      }
      return { name, key: shownKey(keyDigest), operation };
    },
  };
}

export function invitationRoutes(app: Routes, parts: OperatorParts): void {
  const { fleet, joinTokens, joinScriptDigest } = parts;

  app.post(
    '/invitations',
    {
      schema: {
        summary: 'Invite hosts, and get the line for all of them',
        body: invitationForm,
        response: { 200: issuedInvitation },
      },
    },
    async (request) => {
      const { selector } = scopeOf(request);
      const labels = { ...(selector !== undefined && labelsOf(selector)), ...request.body.labels };
      const record = await openInvitation(fleet, { ...request.body, labels }, visibleTo(request));
      const { id, name } = record;
      const [view] = await listInvitations(fleet, (each) => each.id === id);
      if (!view) throw new BeachheadError('Conflict', `The invitation ${name} was revoked a moment ago.`);
      const line = joinCommand(await joinTokens.tokenForMany(record), joinScriptDigest);
      const warnings = (await fleet.images.find('node')) ? [] : [missingImage('node')];
      if (view.state === 'used-up') warnings.push(`${name} is used up, so no further host can ask with it.`);
      return { ...view, joinCommand: line, cloudInit: cloudInitFor(line), warnings };
    },
  );

  app.get(
    '/invitations',
    { schema: { summary: 'List invitations', response: { 200: z.array(listedInvitation) } } },
    (request) => listInvitations(fleet, visibleTo(request)),
  );

  app.delete(
    '/invitations/:name',
    {
      schema: {
        summary: 'Revoke an invitation, and turn away the hosts that still wait',
        params: invitationForm.pick({ name: true }),
        response: { 200: z.object({ name: z.string(), turnedAway: z.array(z.string()) }) },
      },
    },
    async (request) => {
      const { name } = request.params;
      return { name, turnedAway: await revokeInvitation(fleet, name, visibleTo(request)) };
    },
  );

  app.get(
    '/join-requests',
    {
      schema: { summary: 'List the hosts that wait for approval', response: { 200: z.array(waitingHost) } },
    },
    async (request) => (await waitingRequests(fleet, visibleTo(request))).map(viewOfRequest),
  );

  app.delete(
    '/join-requests/:name',
    {
      schema: {
        summary: 'Reject a host that waits for approval',
        params: hostChoice.pick({ name: true }),
        querystring: hostChoice.omit({ name: true }),
        response: { 200: waitingHost.pick({ name: true, key: true }) },
      },
    },
    async (request) => {
      const choice = { ...request.params, ...request.query };
      const { name, keyDigest } = await rejectHost(fleet, choice, visibleTo(request));
      return { name, key: shownKey(keyDigest) };
    },
  );
}
