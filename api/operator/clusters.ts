import { z } from 'zod';
import { checkFitsDriver } from '../../model/clusters/configuration';
import { memberSettings, requireMember } from '../../model/clusters/record';
import { clusterRequest, memberRequest } from '../../model/clusters/requests';
import {
  backupView,
  clusterStatus,
  clusterView,
  credentialsView,
  statusOfCluster,
  viewOfBackup,
} from '../../model/clusters/views';
import { timeLeft } from '../../model/fleet/access';
import { checkControl, checkNameIsFree } from '../../model/fleet/confinement';
import { verdict } from '../../model/health/verdict';
import { credentialsLifetime, millisecondsOf } from '../../model/values/quantities';
import { accepted, type Accepted } from '../../model/views';
import { checkEnrolment, credentialsFor } from '../../services/clusters/role-configuration';
import { tunnelTo } from '../../services/clusters/tunnel-targets';
import { callerOf, scopeOf, tokenDigestOf } from './access';
import { accept, type OperatorParts, type Routes } from './routes';
import type { Starters } from './starting';

export function clusterStarters({ fleet }: OperatorParts): Starters {
  const { clusters } = fleet;
  const ifClusterExists = async <Input extends { name: string }>(
    input: Input,
    { start }: { start: (input: Input) => Promise<Accepted> },
  ): Promise<Accepted> => {
    await clusters.require(input.name);
    return start(input);
  };

  return {
    updateCluster: ifClusterExists,
    upgradeCluster: ifClusterExists,
    backUpCluster: ifClusterExists,
    forceRecovery: ifClusterExists,

    createCluster(input, { start, request }) {
      checkNameIsFree(scopeOf(request), { kind: 'cluster', name: input.name });
      scopeOf(request).require({ kind: 'node', name: input.initNode });
      checkControl(scopeOf(request), input.initNode);
      checkFitsDriver(input.driver, input.initNode, input.configuration);
      return start(input);
    },

    async removeCluster(input, { start }) {
      await clusters.requireOnRecord(input.name);
      return start(input);
    },

    async adoptCluster(input, { start }) {
      if (input.node !== undefined) await fleet.requireNode(input.node);
      return start(input);
    },

    async setMember(input, { start, request }) {
      const { name, node, ...settings } = input;
      checkControl(scopeOf(request), node);
      await fleet.requireNode(node);
      await checkEnrolment(fleet, name, node, settings);
      return start(input);
    },

    async removeMember(input, { start }) {
      requireMember(await clusters.require(input.name), input.node);
      return start(input);
    },
  };
}

export function clusterRoutes(app: Routes, parts: OperatorParts): void {
  const { fleet, operations, overview } = parts;
  const { clusters } = fleet;
  const params = clusterRequest;

  app.get(
    '/clusters',
    {
      schema: {
        summary: 'List clusters, as their nodes last reported',
        response: { 200: z.array(clusterView.extend(verdict.shape)) },
      },
    },
    async (request) => (await overview.clusters(scopeOf(request))).map(({ view }) => view),
  );

  app.get(
    '/clusters/:name',
    {
      schema: {
        summary: "Ask a cluster's nodes how it is",
        params,
        response: { 200: clusterStatus.extend(verdict.shape) },
      },
    },
    async ({ params: { name } }) => {
      await clusters.require(name);
      const hosts = new Map(await operations.run('inspectCluster', { name }));
      const [record, [newest]] = await Promise.all([clusters.require(name), clusters.backups.list(name)]);
      return overview.cluster(record, statusOfCluster(record, hosts, newest, Date.now()));
    },
  );

  app.patch(
    '/clusters/:name/members/:node',
    {
      schema: {
        summary: "Change a member's role or settings",
        params: memberRequest,
        body: memberSettings,
        response: { 202: accepted },
      },
    },
    async (request, reply) => {
      const {
        params: { name, node },
        body,
      } = request;
      requireMember(await clusters.require(name), node);
      await checkEnrolment(fleet, name, node, body);
      const operation = await operations.start(
        'setMember',
        { name, node, ...body },
        { by: callerOf(request) },
      );
      return accept(reply, { operation });
    },
  );

  app.post(
    '/clusters/:name/credentials',
    {
      schema: {
        summary: 'Issue short-lived credentials for the docker CLI or kubectl',
        params,
        body: z.strictObject({ ttl: credentialsLifetime.default('8h'), tunnel: z.boolean().default(false) }),
        response: { 200: credentialsView },
      },
    },
    async (request) => {
      const { params, body } = request;
      const record = await clusters.require(params.name);
      const lifetime = Math.min(millisecondsOf(body.ttl), timeLeft(callerOf(request), Date.now()));
      const issued = await credentialsFor(fleet, record, lifetime);
      return body.tunnel
        ? { ...issued, tunnel: await tunnelTo(parts, record, tokenDigestOf(request)) }
        : issued;
    },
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
}
