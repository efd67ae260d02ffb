/** The methods of Uyuni's API that the server offers, and how a call's arguments select one of a method's forms. */
import { BeachheadError, invalid } from '../errors';
import { quoted } from '../values/text';

/** spacecmd reads this as a number, and refuses a server below 10.8. */
export const UYUNI_API_VERSION = '25';

const COMMON = ['proxyName', 'proxyPort', 'server', 'maxCache', 'email'];
const OWN_CERTIFICATE = ['rootCA', 'intermediateCAs', 'proxyCrt', 'proxyKey'];
const SIGNING_CA = ['caCrt', 'caKey', 'caPassword'];
const SUBJECT = ['country', 'state', 'city', 'org', 'orgUnit', 'sslEmail'];

interface Signature {
  /** XML-RPC sends the session key as a first argument, and JSON sends it as a cookie. */
  session: boolean;
  /** JSON may call it by GET, since it changes nothing and takes no secret. */
  readOnly: boolean;
  /** The names of each form's parameters, in XML-RPC's order. */
  forms: string[][];
}

export const UYUNI_METHODS = {
  'api.getVersion': { session: false, readOnly: true, forms: [[]] },
  'api.systemVersion': { session: false, readOnly: true, forms: [[]] },
  'auth.login': { session: false, readOnly: false, forms: [['login', 'password']] },
  'auth.logout': { session: true, readOnly: false, forms: [[]] },
  'user.listAssignableRoles': { session: true, readOnly: true, forms: [[]] },
  'access.listNamespaces': { session: true, readOnly: true, forms: [[]] },
  'proxy.containerConfig': {
    session: true,
    readOnly: false,
    forms: [COMMON, [...COMMON, ...OWN_CERTIFICATE], [...COMMON, ...SIGNING_CA, 'cnames', ...SUBJECT]],
  },
} satisfies Record<string, Signature>;

export type UyuniMethod = keyof typeof UYUNI_METHODS;

export interface UyuniCall {
  method: UyuniMethod;
  /** Empty if the call has none. */
  session: string;
  fields: Record<string, unknown>;
}

const METHOD_NAMES = Object.keys(UYUNI_METHODS) as UyuniMethod[];

/** mgrctl calls only the methods that it finds in this list. */
export const UYUNI_NAMESPACES = METHOD_NAMES.map((name) => ({
  namespace: `api.${name.replace(/[A-Z]/g, '_$&').toLowerCase()}`,
  description: name,
  access_mode: UYUNI_METHODS[name].readOnly ? 'R' : 'W',
}));

/** Takes `container_config` as well as `containerConfig`. */
export function methodNamed(name: string): UyuniMethod {
  const camelCase = name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
  const method = METHOD_NAMES.find((each) => each === camelCase);
  if (method) return method;
  throw new BeachheadError(
    'NotFound',
    `Could not find the method ${quoted(name)}. This is Beachhead, which offers only ${METHOD_NAMES.join(', ')}. ` +
      'Call any other at the Uyuni server.',
  );
}

/** XML-RPC tells a method's forms apart by the count of arguments. */
export function callByPosition(method: UyuniMethod, given: unknown[]): UyuniCall {
  const { session: hasSession, forms }: Signature = UYUNI_METHODS[method];
  const skipped = Number(hasSession);
  const names = forms.find((each) => each.length + skipped === given.length);
  if (!names) {
    const counts = forms.map((each) => each.length + skipped).join(' or ');
    throw invalid(
      `${method} takes ${counts} arguments${hasSession ? ', the session key first' : ''}, and got ${given.length}.`,
    );
  }
  return {
    method,
    // spacecmd reads a remembered key from a file, and sends the end of its line too.
    session: hasSession && typeof given[0] === 'string' ? given[0].trim() : '',
    fields: Object.fromEntries(names.map((name, index) => [name, given[index + skipped]])),
  };
}

/** JSON tells them apart by the exact set of names. */
export function callByName(method: UyuniMethod, session: string, fields: Record<string, unknown>): UyuniCall {
  const { forms }: Signature = UYUNI_METHODS[method];
  const count = Object.keys(fields).length;
  if (forms.some((names) => names.length === count && names.every((name) => Object.hasOwn(fields, name))))
    return { method, session, fields };
  const lists = forms.map((names) => `(${names.join(', ')})`).join(' or ');
  throw invalid(`The parameters of ${method} must be exactly ${lists}.`);
}
