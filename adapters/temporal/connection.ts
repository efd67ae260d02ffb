import {
  Connection,
  defaultGrpcRetryOptions,
  makeGrpcRetryInterceptor,
  type TLSConfig,
} from '@temporalio/client';
import { temporal } from '@temporalio/proto';
import { BeachheadError, messageOf } from '../../model/errors';
import { SEARCH_ATTRIBUTES } from '../../model/operations/steps';
import type { Settings } from '../../model/settings';
import { decodeLoosely } from '../../model/values/decoding';
import { SECOND } from '../../model/values/quantities';
import { readNamedFile } from '../system/files';
import { pollFor } from '../system/waiting';
import { explainTemporalError, GRPC } from './errors';

export interface TemporalAccess {
  address: string;
  tls: TLSConfig | false;
  apiKey?: string;
  proxy?: { type: 'http-connect'; targetHost: string; basicAuth: { username: string; password: string } };
}

export async function accessFrom(settings: Settings['temporal'], address: string): Promise<TemporalAccess> {
  const read = async (
    name: 'caFile' | 'certFile' | 'keyFile' | 'apiKeyFile',
  ): Promise<string | undefined> => {
    const path = settings[name];
    return path === undefined ? undefined : decodeLoosely(await readNamedFile(`temporal.${name}`, path));
  };
  const [ca, crt, key, apiKey] = await Promise.all([
    read('caFile'),
    read('certFile'),
    read('keyFile'),
    read('apiKeyFile'),
  ]);
  const tls = (settings.tls ?? [ca, crt, apiKey].some(Boolean)) && {
    serverNameOverride: settings.serverName,
    serverRootCACertificate: ca === undefined ? undefined : Buffer.from(ca),
    clientCertPair: crt && key ? { crt: Buffer.from(crt), key: Buffer.from(key) } : undefined,
  };
  return { address, tls, apiKey: apiKey?.trim() };
}

/** `retries: false` suits the gateway, whose callers do their own retrying. */
export function connectionTo(
  { proxy, ...access }: TemporalAccess,
  namespace: string,
  { retries }: { retries: boolean },
): Connection {
  return Connection.lazy({
    ...access,
    // Temporal Cloud routes API-key calls by this header.
    metadata: { 'temporal-namespace': namespace },
    interceptors: retries ? [retrying()] : [],
    channelArgs: {
      'grpc.max_reconnect_backoff_ms': 2 * SECOND,
      // gRPC would otherwise carry all connections to one address over one socket.
      'grpc.use_local_subchannel_pool': 1,
      // The SDK's client has no proxy option, so gRPC's own are set. HTTPS_PROXY must be ignored, or gRPC would send
      // the tunnel's password to the proxy that it names.
      ...(proxy && {
        'grpc.enable_http_proxy': 0,
        'grpc.http_connect_target': `dns:${access.address}`,
        'grpc.http_connect_creds': `${proxy.basicAuth.username}:${proxy.basicAuth.password}`,
      }),
    },
  });
}

/** The SDK retries a rate limit until the caller's deadline passes, which would then look like an outage. */
function retrying(): ReturnType<typeof makeGrpcRetryInterceptor> {
  const usual = defaultGrpcRetryOptions();
  return makeGrpcRetryInterceptor({
    ...usual,
    retryableDecider: (attempt, status) =>
      usual.retryableDecider(attempt, status) && (attempt < 4 || (status.code as number) !== GRPC.exhausted),
  });
}

/** Has a namespace keep the histories of ended workflows for this long. */
export async function setRetention(
  connection: Connection,
  namespace: string,
  retention: number,
): Promise<void> {
  const config = temporal.api.namespace.v1.NamespaceConfig.fromObject({
    workflowExecutionRetentionTtl: { seconds: retention / SECOND },
  });
  await connection.workflowService.updateNamespace({ namespace, config });
}

/** Checks that the namespace can be used, and registers our search attributes in it. */
export async function prepareNamespace(connection: Connection, namespace: string): Promise<void> {
  const soon = <Value>(call: () => Promise<Value>): Promise<Value> =>
    connection.withDeadline(Date.now() + 15 * SECOND, call);
  await soon(() => connection.workflowService.describeNamespace({ namespace })).catch((error: unknown) => {
    const { message, transient } = explainTemporalError(error, namespace);
    throw new BeachheadError(
      'Misconfigured',
      `Cannot use the namespace ${namespace} of the Temporal at ${connection.options.address}. ${message}` +
        (transient ? '\nCheck the settings under "temporal".' : ''),
    );
  });

  for (const name of Object.values(SEARCH_ATTRIBUTES)) {
    // A query proves that the attribute is usable, and needs no operator rights, which Cloud withholds.
    const usable = (): Promise<true | undefined> =>
      soon(() =>
        connection.workflowService.countWorkflowExecutions({ namespace, query: `${name} = 'probe'` }),
      ).then(
        () => true as const,
        () => undefined,
      );
    if (await usable()) continue;
    try {
      const searchAttributes = { [name]: temporal.api.enums.v1.IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD };
      await soon(() => connection.operatorService.addSearchAttributes({ namespace, searchAttributes }));
      await pollFor(usable, 200, AbortSignal.timeout(90 * SECOND));
    } catch (error) {
      throw new BeachheadError(
        'Misconfigured',
        `Cannot register the search attribute ${name} (${messageOf(error)}). ` +
          `Add it to the namespace ${namespace} as a Keyword, and start again.`,
      );
    }
  }
}
