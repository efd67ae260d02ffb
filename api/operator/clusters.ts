import { z } from 'zod';
import { checkEnrolment, credentialsFor } from '../../adapters/cluster-kits';
import { checkFitsDriver } from '../../model/cluster/configuration';
import { memberSettings, requireMember } from '../../model/cluster/record';
import {
  adoptionRequest,
  clusterChange,
  clusterRequest,
  creationRequest,
  memberRequest,
  recoveryRequest,
  upgradeRequest,
} from '../../model/cluster/requests';
import {
  backupView,
  clusterStatus,
  clusterView,
  credentialsView,
  statusOfCluster,
  viewOfBackup,
} from '../../model/cluster/views';
import { credentialsLifetime, millisecondsOf } from '../../model/quantities';
import type { HostReport } from '../../model/site';
import { accepted, type Accepted } from '../../model/views';
import { accept, type OperatorParts, type Routes } from './routes';

export function clusterRoutes(app: Routes, { fleet, operations, overview }: OperatorParts): void {
  const { clusters } = fleet;
  const params = clusterRequest;
  const response = { 202: accepted };
  const flag = z.stringbool('must be true or false').optional();

  /** A cluster that is not there is refused here, and not by an operation that fails. */
  const start = async (
    type: string,
    input: { name: string } & Record<string, unknown>,
    summary: string,
  ): Promise<Accepted> => {
    await clusters.require(input.name);
    return { operation: await operations.start(type, input, summary) };
  };

  app.post(
    '/clusters',
    { schema: { summary: 'Create a cluster', body: creationRequest, response } },
    async ({ body }, reply) => {
      checkFitsDriver(body.driver, body.initNode, body.configuration);
      return accept(reply, {
        operation: await operations.start('createCluster', body, `Create ${body.name}`),
      });
    },
  );

  app.get(
    '/clusters',
    {
      schema: {
        summary: 'List clusters, as their nodes last reported',
        response: { 200: z.array(clusterView) },
      },
    },
    async () => (await overview.clusters()).map(({ view }) => view),
  );

  app.get(
    '/clusters/:name',
    { schema: { summary: "Ask a cluster's nodes how it is", params, response: { 200: clusterStatus } } },
    async ({ params: { name } }) => {
      await clusters.require(name);
      const hosts = new Map(
        await operations.run<[string, HostReport][]>('inspectCluster', { name }, `Inspect ${name}`),
      );
      const [record, [newest]] = await Promise.all([clusters.require(name), clusters.backups.list(name)]);
      return statusOfCluster(record, hosts, newest, Date.now());
    },
  );

  app.patch(
    '/clusters/:name',
    {
      schema: {
        summary: "Change a cluster's configuration or its root",
        params,
        body: clusterChange.omit({ name: true }),
        response,
      },
    },
    async ({ params: { name }, body }, reply) =>
      accept(reply, await start('updateCluster', { name, ...body }, `Change ${name}`)),
  );

  app.delete(
    '/clusters/:name',
    {
      schema: {
        summary: 'Forget a cluster',
        params,
        querystring: z.strictObject({ destroy: flag }),
        response,
      },
    },
    async ({ params: { name }, query }, reply) =>
      accept(reply, await start('removeCluster', { name, ...query }, `Remove ${name}`)),
  );

  app.post(
    '/clusters/:name/adoption',
    {
      schema: {
        summary: 'Take over a swarm that exists',
        params,
        body: adoptionRequest.omit({ name: true }),
        response,
      },
    },
    async ({ params: { name }, body }, reply) => {
      if (body.node !== undefined) await fleet.requireNode(body.node);
      return accept(reply, {
        operation: await operations.start('adoptCluster', { name, ...body }, `Adopt ${name}`),
      });
    },
  );

  for (const [method, summary] of [
    ['PUT', 'Put a node in a cluster, or change its settings there'],
    ['PATCH', "Change a member's role or settings"],
  ] as const) {
    app.route({
      method,
      url: '/clusters/:name/members/:node',
      schema: { summary, params: memberRequest, body: memberSettings, response },
      handler: async ({ params: { name, node }, body }, reply) => {
        if (method === 'PATCH') requireMember(await clusters.require(name), node);
        await fleet.requireNode(node);
        await checkEnrolment(fleet, name, node, body);
        return accept(reply, await start('setMember', { name, node, ...body }, `Set ${node} in ${name}`));
      },
    });
  }

  app.delete(
    '/clusters/:name/members/:node',
    {
      schema: {
        summary: 'Take a node out of a cluster',
        params: memberRequest,
        querystring: z.strictObject({ destroyed: flag }),
        response,
      },
    },
    async ({ params: { name, node }, query }, reply) => {
      requireMember(await clusters.require(name), node);
      return accept(
        reply,
        await start('removeMember', { name, node, ...query }, `Take ${node} out of ${name}`),
      );
    },
  );

  app.post(
    '/clusters/:name/credentials',
    {
      schema: {
        summary: 'Issue short-lived credentials for the docker CLI or kubectl',
        params,
        body: z.strictObject({ ttl: credentialsLifetime.default('8h') }),
        response: { 200: credentialsView },
      },
    },
    async ({ params: { name }, body }) =>
      credentialsFor(fleet, await clusters.require(name), millisecondsOf(body.ttl)),
  );

  app.post(
    '/clusters/:name/upgrade',
    {
      schema: {
        summary: 'Upgrade Kubernetes in place',
        params,
        body: upgradeRequest.omit({ name: true }),
        response,
      },
    },
    async ({ params: { name }, body }, reply) =>
      accept(reply, await start('upgradeCluster', { name, ...body }, `Upgrade ${name} to ${body.version}`)),
  );

  app.post(
    '/clusters/:name/backups',
    { schema: { summary: 'Back a cluster up', params, response } },
    async ({ params: { name } }, reply) =>
      accept(reply, await start('backUpCluster', { name }, `Back up ${name}`)),
  );

  app.get(
    '/clusters/:name/backups',
    {
      schema: {
        summary: "List a cluster's backups, the newest first",
        params,
        response: { 200: z.array(backupView) },
      },
    },
    async ({ params: { name } }) => {
      await clusters.require(name);
      return (await clusters.backups.list(name)).map(viewOfBackup);
    },
  );

  app.post(
    '/clusters/:name/recovery',
    {
      schema: {
        summary: 'Recover a cluster that has lost quorum',
        params,
        body: recoveryRequest.omit({ name: true }),
        response,
      },
    },
    async ({ params: { name }, body }, reply) =>
      accept(reply, await start('forceRecovery', { name, ...body }, `Recover ${name}`)),
  );
}
