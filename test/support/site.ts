import { Connection } from '@temporalio/client';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { z } from 'zod';
import { unpackTarball } from '../../adapters/formats/archive';
import { withGateway } from '../../adapters/gateway/client';
import { createCsr, newPrivateKey } from '../../adapters/pki/keys';
import { enrolmentReply } from '../../model/sites/gateway';
import { CertificatesVolume } from '../../node/join/certificates-volume';
import { redeem } from '../../node/join/enrolment';
import type { Operator } from './operator';
import { scratch } from './shell';

export const NEVER = new AbortController().signal;

/** What a proxy that has served a little says of itself. */
export const REPORT = {
  ledger: 'aaaaaaaa',
  version: '1',
  problems: [],
  parent: { reachable: true },
  cache: { usedBytes: 5e9, files: 900 },
  counters: { hits: 30, misses: 10, servedBytes: 4 * 2 ** 20, fetchedBytes: 2 ** 20 },
  clients: [{ address: '192.0.2.7', lastContact: new Date().toISOString(), salt: true }],
};

/** Sends one enrolment request, as a worker would. */
export async function enrol({ node, gateways, secret, httpProxy }, root: string, key?: string, csr?: string) {
  csr ??= createCsr(key ?? (await newPrivateKey()), node);
  return withGateway(gateways, { root, httpProxy }, (gateway) =>
    gateway.post('/v1/enrolment', { node, secret, csr }, enrolmentReply),
  );
}

/** A node with real certificates and no engine. A test plays its worker, call by call, through the gateway. */
export class BareNode {
  private constructor(
    readonly name: string,
    readonly identity,
    readonly connection: Connection,
  ) {}

  static async join(operator: Operator, name: string, ...flags: string[]) {
    const { token, operation } = await operator.invite(name, ...flags);
    const volume = new CertificatesVolume(scratch());
    await redeem(token, volume, NEVER);
    const identity = (await volume.readIdentity())!;
    const node = new BareNode(name, identity, connectAs(identity));
    await node.complete(await node.take('clearLeftovers'), []);
    expect(await operator.ended(operation.id)).toMatchObject({ state: 'done' });
    return node;
  }

  get service() {
    return this.connection.workflowService;
  }

  poll(queue = `node/${this.name}`) {
    return this.service.pollActivityTaskQueue({ namespace: 'default', taskQueue: { name: queue } });
  }

  /** Takes the next task of a type. A workflow that has noticed our silence first asks for an answer. */
  async take(type: string) {
    for (;;) {
      const task = await this.poll();
      if (task.activityType?.name === type) return task;
      if (task.taskToken.length === 0) continue;
      expect(task.activityType?.name).toBe('answer');
      await this.complete(task, null);
    }
  }

  complete({ taskToken }, result: unknown) {
    const data = Buffer.isBuffer(result) ? result : Buffer.from(JSON.stringify(result));
    const payloads = [{ metadata: { encoding: Buffer.from('json/plain') }, data }];
    return this.service.respondActivityTaskCompleted({
      namespace: 'default',
      taskToken,
      result: { payloads },
    });
  }

  /** Resolves to the status of a reply that is not an error. */
  fetch(path: string, call = {}) {
    return withGateway(this.identity.gateways, this.identity, async (gateway) => {
      const reply = await gateway.send(path, call);
      await reply.body.dump();
      return reply.statusCode;
    });
  }
}

export function connectAs({ gateways, root, certificate, key }) {
  const clientCertPair = certificate && { crt: Buffer.from(certificate), key: Buffer.from(key) };
  return Connection.lazy({
    address: gateways[0],
    interceptors: [],
    tls: { serverRootCACertificate: Buffer.from(root), clientCertPair },
  });
}

export function argumentOf(task) {
  return JSON.parse(Buffer.from(task.input.payloads[0].data).toString());
}

/** A proxy's container, played call by call in the same way. */
export class BareProxy {
  readonly connection: Connection;

  private constructor(
    readonly fqdn: string,
    readonly route,
  ) {
    this.connection = connectAs(route);
  }

  /** The tarball's `gateway` settings. */
  static async accessOf(operator: Operator, fqdn: string) {
    return (await tarballOf(operator, fqdn)).gateway;
  }

  static async enrol(
    { addresses: gateways, ca_crt: root, identity, enrolment_key },
    changes = {},
    key?: string,
  ) {
    key ??= await newPrivateKey();
    const container = crypto.randomUUID();
    const request = { identity, key: enrolment_key, csr: createCsr(key, 'any'), container, ...changes };
    const reply = await postAs({ gateways, root }, '/v1/proxy-enrolment', request);
    return new BareProxy(identity.split('/').at(-2), { gateways, root, key, ...reply });
  }

  poll(name = `proxy/${this.fqdn}`) {
    return this.connection.workflowService.pollActivityTaskQueue({
      namespace: 'default',
      taskQueue: { name },
    });
  }

  complete({ taskToken }, result: unknown) {
    const payloads = [{ data: Buffer.from(JSON.stringify(result)) }];
    return this.connection.workflowService.respondActivityTaskCompleted({
      namespace: 'default',
      taskToken,
      result: { payloads },
    });
  }

  fail({ taskToken }, type: string) {
    return this.connection.workflowService.respondActivityTaskFailed({
      namespace: 'default',
      taskToken,
      failure: { message: type, applicationFailureInfo: { type, nonRetryable: true } },
    });
  }

  post(path: string, body: object) {
    return postAs(this.route, path, body);
  }
}

export function postAs(route, path: string, body: object) {
  return withGateway(route.gateways, route, (gateway) => gateway.post(path, body, z.any()));
}

/** The keys of all the files in a proxy's stored tarball. */
export async function tarballOf(operator: Operator, fqdn: string) {
  const file = join(scratch(), 'proxy.tar.gz');
  await operator.json('proxy', 'config', fqdn, '-o', file);
  const files = await unpackTarball(readFileSync(file));
  return Object.assign({}, ...files.map(({ content }) => parse(String(content))));
}
