/** Encodes and decodes XML-RPC bodies, as Uyuni uses them. The caller does the HTTP. */
import { MAX_BYTES } from '../../model/limits';
import { capped } from '../system/streams';
import { childOf, elementsIn, escapeXml, type XmlElement } from './xml';

export type RpcValue = string | number | boolean | Buffer | RpcValue[] | { [name: string]: RpcValue };

/** The server understood the call, and said no. */
export class RpcFault extends Error {}

export function encodeCall(method: string, parameters: RpcValue[]): string {
  const list = parameters.map((each) => `<param>${encodeValue(each)}</param>`).join('');
  return `<?xml version="1.0"?>\n<methodCall><methodName>${method}</methodName><params>${list}</params></methodCall>`;
}

export function encodeValue(value: RpcValue): string {
  return `<value>${typed(value)}</value>`;
}

export async function decodeResponse(body: AsyncIterable<unknown>): Promise<RpcValue> {
  for await (const response of elementsIn(capped(body, MAX_BYTES.rpcReply, 'The reply'), 'methodResponse')) {
    const fault = childOf(response, 'fault', 'value');
    if (!fault) return decodeValue(childOf(response, 'params', 'param', 'value'));
    throw new RpcFault((decodeValue(fault) as { faultString?: string }).faultString?.trim());
  }
  throw new Error('The reply is not XML-RPC.');
}

function decodeValue(value: XmlElement | undefined): RpcValue {
  const [inner] = value?.children ?? [];
  switch (inner?.name) {
    case undefined:
      return value?.text ?? '';
    case 'int':
    case 'i4':
    case 'i8':
    case 'double':
      return Number(inner.text);
    case 'boolean':
      return inner.text.trim() === '1';
    case 'base64':
      return Buffer.from(inner.text, 'base64');
    case 'array':
      return childOf(inner, 'data')?.children.map(decodeValue) ?? [];
    case 'struct':
      return Object.fromEntries(
        inner.children.map((member) => [
          childOf(member, 'name')?.text ?? '',
          decodeValue(childOf(member, 'value')),
        ]),
      );
    default:
      return inner?.text ?? '';
  }
}

function typed(value: RpcValue): string {
  if (typeof value === 'string') return `<string>${escapeXml(value)}</string>`;
  if (typeof value === 'number') return `<int>${value}</int>`;
  if (typeof value === 'boolean') return `<boolean>${Number(value)}</boolean>`;
  if (Buffer.isBuffer(value)) return `<base64>${value.toString('base64')}</base64>`;
  if (Array.isArray(value)) return `<array><data>${value.map(encodeValue).join('')}</data></array>`;
  const members = Object.entries(value).map(
    ([name, each]) => `<member><name>${escapeXml(name)}</name>${encodeValue(each)}</member>`,
  );
  return `<struct>${members.join('')}</struct>`;
}
