/** What the audit trail says of a call to Temporal: names and ids, and never an input. */
import proto from '@temporalio/proto';
import { gunzipSync } from 'node:zlib';
import type { Namespace, Service } from 'protobufjs';
import { attempt } from '../../model/errors';
import type { AuditEntry } from '../../model/fleet/audit';

/** Temporal's own limit. */
export const MAX_CALL_BYTES = 4 * 1024 * 1024;

type Details = Pick<AuditEntry, 'subject' | 'operation'>;

/** The fields of Temporal's requests that hold those names and ids, in both protobuf and JSON. */
interface Request {
  workflowId?: unknown;
  workflowExecution?: { workflowId?: unknown };
  workflowType?: { name?: unknown };
  signalName?: unknown;
  request?: { input?: { name?: unknown } };
  scheduleId?: unknown;
  operations?: { startWorkflow?: Request }[];
}

export function detailsOfGrpcCall(path: string, frame: Buffer): Details {
  const decode = (): Details => {
    const [, service = '', name = ''] = path.split('/');
    const root = proto as unknown as Namespace;
    const type = (root.lookup(service) as Service).methods[
      name
    ]?.resolve() as Service['methodsArray'][number];
    const message = frame.subarray(5);
    const plain = frame[0] === 0 ? message : gunzipSync(message, { maxOutputLength: MAX_CALL_BYTES });
    return detailsOf(type.resolvedRequestType?.decode(plain) as Request);
  };
  return attempt(decode) ?? {};
}

export function detailsOfUiCall(url: string, body: Buffer): Details {
  const [, id] = /\/workflows\/([^/?]+)/.exec(url) ?? [];
  return {
    subject: attempt(() => detailsOf(JSON.parse(body.toString()) as Request).subject),
    operation: textIn(id && attempt(() => decodeURIComponent(id))),
  };
}

function detailsOf(call: Request): Details {
  const request = call.operations?.[0]?.startWorkflow ?? call;
  return {
    subject: textIn(
      request.workflowType?.name,
      request.signalName,
      request.request?.input?.name,
      request.scheduleId,
    ),
    operation: textIn(request.workflowId, request.workflowExecution?.workflowId),
  };
}

function textIn(...values: unknown[]): string | undefined {
  return values.find((value): value is string => typeof value === 'string' && value !== '')?.slice(0, 500);
}
