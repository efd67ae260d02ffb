/** Encodes and decodes XML-RPC bodies, as Uyuni uses them. The caller does the HTTP. */
import { invalid, messageOf } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { decodeText } from '../../model/values/decoding';
import { printable } from '../../model/values/text';
import { capped } from '../system/streams';
import { childOf, elementsIn, escapeXml, type XmlElement } from './xml';

export type RpcValue = string | number | boolean | Buffer | RpcValue[] | { [name: string]: RpcValue };

const MAX_DEPTH = 32;

/** The server understood the call, and said no. */
export class RpcFault extends Error {}

export function encodeCall(method: string, parameters: RpcValue[]): string {
  const list = parameters.map((each) => `<param>${encodeValue(each)}</param>`).join('');
  return `<?xml version="1.0"?>\n<methodCall><methodName>${method}</methodName><params>${list}</params></methodCall>`;
}

export function encodeResponse(result: RpcValue): string {
  return responseWith(`<params><param>${encodeValue(result)}</param></params>`);
}

export function encodeFault(message: string): string {
  // XML cannot hold control characters, and a client would fail on the reply instead of showing the message.
  return responseWith(`<fault>${encodeValue({ faultCode: -1, faultString: printable(message) })}</fault>`);
}

function responseWith(content: string): string {
  return `<?xml version="1.0" encoding="UTF-8"?>\n<methodResponse>${content}</methodResponse>`;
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

/** The parser knows only XML's five entities, so a reference to one that the document declares is an error. */
export async function decodeCall(body: Buffer): Promise<{ method: string; parameters: RpcValue[] }> {
  try {
    for await (const call of elementsIn([Buffer.from(decodeText(body, 'body'))], 'methodCall')) {
      const parameters = childOf(call, 'params')?.children ?? [];
      return {
        method: childOf(call, 'methodName')?.text.trim() ?? '',
        parameters: parameters.map((each) => decodeValue(childOf(each, 'value'))),
      };
    }
  } catch (error) {
    throw invalid(`The request is not an XML-RPC call: ${messageOf(error)}`);
  }
  throw invalid('The request is not an XML-RPC call: it has no methodCall.');
}

function decodeValue(value: XmlElement | undefined, depth = 0): RpcValue {
  if (depth > MAX_DEPTH) throw new Error(`its values are nested more than ${MAX_DEPTH} deep.`);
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
      return childOf(inner, 'data')?.children.map((each) => decodeValue(each, depth + 1)) ?? [];
    case 'struct':
      return Object.fromEntries(
        inner.children.map((member) => [
          childOf(member, 'name')?.text ?? '',
          decodeValue(childOf(member, 'value'), depth + 1),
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
