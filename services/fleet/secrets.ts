/** Lists stored secrets, and removes those that nothing uses. */
import type { z } from 'zod';
import { mapConcurrently, type Collection } from '../../adapters/store/collection';
import { isStashed } from '../../adapters/store/credentials';
import { sourceOf } from '../../adapters/store/listing';
import { BeachheadError } from '../../model/errors';
import { applyRequest } from '../../model/fleet/file/changes';
import {
  secretInUse,
  secretsIn,
  secretsOfJoin,
  secretsOfWorkflow,
  type SecretView,
} from '../../model/fleet/secrets';
import type { Services } from '../services';

type Parts = Pick<Services, 'fleet' | 'pendingInputs'>;

/** `secrets` is unknown if the user's record is damaged. */
interface User {
  title: string;
  secrets: string[] | undefined;
}

/** Leaves out the passwords that came inside a request. Those go with their node or proxy. */
export async function listSecrets(parts: Parts): Promise<SecretView[]> {
  const { store, secrets } = parts.fleet;
  const names = (await secrets.records.names()).filter((name) => !isStashed(name));
  const users = names.length > 0 ? await usersOfSecrets(parts) : [];
  const views = await mapConcurrently(names, async (name) => {
    const storedAt = (await store.writtenAt(secrets.records.keyOf(name)))?.toISOString();
    return storedAt === undefined ? [] : [{ name, storedAt, usedBy: titlesOf(users, name) }];
  });
  return views.flat();
}

export async function removeSecret(parts: Parts, name: string): Promise<void> {
  const { records } = parts.fleet.secrets;
  if (!(await records.has(name)))
    throw new BeachheadError('NotFound', `There is no secret named ${name}. See "beachhead secret list".`);
  const users = await usersOfSecrets(parts);
  const usedBy = titlesOf(users, name);
  if (usedBy.length > 0) throw secretInUse(name, usedBy);
  const damaged = users.find(({ secrets }) => !secrets);
  if (damaged)
    throw new BeachheadError(
      'Conflict',
      `The record of ${damaged.title} is damaged, and may name the secret ${name}. "beachhead doctor" says how to mend it.`,
    );
  await records.delete(name);
}

function titlesOf(users: User[], secret: string): string[] {
  return [...new Set(users.filter(({ secrets }) => secrets?.includes(secret)).map(({ title }) => title))];
}

async function usersOfSecrets(parts: Parts): Promise<User[]> {
  const { fleet } = parts;
  const among = async <Schema extends z.ZodType>(
    kind: string,
    records: Collection<Schema>,
    secretsOf: (record: z.output<Schema>) => string[] = secretsIn,
    purpose = 'secrets',
  ): Promise<User[]> => {
    const byName = await fleet.listings.of(purpose, sourceOf(records, secretsOf)).read('exact');
    return [...byName].map(([name, secrets]) => ({ title: `${kind} ${name}`, secrets }));
  };

  // Work is read before what it writes, so that a secret is not missed on its way from the one to the other.
  const work = await pendingWork(parts);
  const invitations = (await fleet.invitations.records.all()).map((each) => ({
    title: `invitation ${each.name}`,
    secrets: secretsIn(each),
  }));
  const [setSince, joinedWith, ...others] = await Promise.all([
    among('node', fleet.nodeHttpProxies),
    among(
      'node',
      fleet.nodes,
      ({ join }) => secretsIn({ httpProxySecret: join.request.httpProxySecret }),
      'http-proxy',
    ),
    among('node', fleet.nodes, secretsOfJoin),
    among('proxy', fleet.proxies),
    among('cluster', fleet.clusters.records),
    among('parent', fleet.parents),
  ]);
  // What "node set" gave a node takes the place of its join's HTTP proxy.
  const httpProxies = new Map([...joinedWith, ...setSince].map((user) => [user.title, user]));
  return [...others.flat(), ...httpProxies.values(), ...invitations, ...work];
}

async function pendingWork({ fleet, pendingInputs }: Parts): Promise<User[]> {
  return mapConcurrently(await pendingInputs.all(), async ({ of, id, type, input }) => {
    // The input of an apply only names its plan.
    const plan = type === 'applyFleet' ? applyRequest.safeParse(input).data?.plan : undefined;
    const terms = plan === undefined ? input : await fleet.plans.getIfSound(plan);
    return { title: `${of} ${id}`, secrets: secretsOfWorkflow(type, terms) };
  });
}
