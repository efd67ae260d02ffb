import type {
  FastifyBaseLogger,
  FastifyInstance,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import type { IncomingHttpHeaders } from 'node:http';
import type { NetConnectOpts } from 'node:net';
import type { OpenIdProvider } from '../../adapters/system/openid-provider';
import { tooLarge } from '../../adapters/system/streams';
import { invalid } from '../../model/errors';
import type { OperationLink } from '../../model/views';
import type { Doctor } from '../../services/fleet/doctor';
import type { Services } from '../../services/services';

export type Routes = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  ZodTypeProvider
>;

export interface OperatorParts extends Services {
  /** Names the join script in the store. */
  joinScriptDigest: string;
  /** Where an upload is kept while it is checked. */
  uploadFolder: string;
  doctor: Doctor;
  /** For single sign-on, if that is set up. */
  provider: OpenIdProvider | undefined;
  /** The Temporal UI to offer behind our sign-in, if there is one. */
  temporalUi: NetConnectOpts | undefined;
}

interface Acceptable {
  code(status: 202): { header(name: string, value: string): unknown };
}

/** Answers 202, with the address of the operation that does the work. */
export function accept<Body extends { operation: OperationLink }>(reply: Acceptable, body: Body): Body {
  reply.code(202).header('location', body.operation.url);
  return body;
}

/** The name must be one that we have parsed, since it goes into a header. */
export function asDownload(name: string): Record<string, string> {
  return {
    'content-type': 'application/gzip',
    'cache-control': 'no-store',
    'content-disposition': `attachment; filename="${name}"`,
  };
}

export const BINARY = 'application/octet-stream';

/** Refuses an upload by its headers, before any of it is read. */
export function checkUpload(headers: IncomingHttpHeaders, field: string, limit: number): void {
  if (!headers['content-type']?.toLowerCase().startsWith(BINARY))
    throw invalid(`${field}: must be sent as ${BINARY}`);
  if (Number(headers['content-length']) > limit) throw tooLarge(`The ${field}`, limit);
}
