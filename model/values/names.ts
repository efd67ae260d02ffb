import { Broken, typedText } from './parse';

export type Fqdn = string & { readonly parsed: 'Fqdn' };
export type NodeName = string & { readonly parsed: 'NodeName' };

export const fqdn = typedText((text): Fqdn | Broken => {
  // People paste names from a browser's address bar.
  const host = readHostName(text.replace(/^https?:\/\/([^/]*)\/?$/i, '$1'));
  if (host instanceof Broken) return host;
  if (isAddress(host)) return new Broken('is an IP address; give a DNS name, such as proxy.example.com');
  if (!host.includes('.'))
    return new Broken(`is not fully qualified; add the domain, as in ${host}.example.com`);
  return host as Fqdn;
});

export const nodeName = typedText((text): NodeName | Broken => {
  const name = readName(text.replace(/\.$/, ''));
  return name instanceof Broken ? name : (name as NodeName);
});

export const secretName = typedText(readName);

export const clusterName = typedText(readName);

function readName(text: string): string | Broken {
  if (text.length > 63) return new Broken('is longer than 63 characters');
  if (!/^[a-z\d]([\w.-]*[a-z\d])?$/i.test(text)) {
    return new Broken(
      'must be letters a to z, digits, ".", "_" and "-", starting and ending with a letter or digit',
    );
  }
  return text.toLowerCase();
}

/** Normalises a DNS name or IPv4 address: lower case, punycode, no final dot. */
export function readHostName(text: string): string | Broken {
  if (text === '') return new Broken('is empty; give a host name');
  if (text.includes('*')) return new Broken('is a wildcard; give one name');
  if (/[\s/\\:@?#%]/.test(text)) return new Broken('must be a name alone, with no space, port or path');
  let host: string;
  try {
    host = new URL(`http://${text}`).hostname.replace(/\.$/, '');
  } catch {
    return new Broken('is not a valid host name');
  }
  // The URL parser would turn 10.1 into 10.0.0.1, and 010.0.0.1 into 8.0.0.1.
  if (isAddress(host) && host !== text) return new Broken('is not a valid host name or address');
  if (host.length > 253) return new Broken('is longer than 253 characters');
  if (!host.split('.').every((label) => /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/.test(label))) {
    return new Broken('must have 1 to 63 letters, digits and inner hyphens between its dots');
  }
  return host;
}

/** Whether a normalised host is an IPv4 or IPv6 address. */
export function isAddress(host: string): boolean {
  return /^[\d.]+$/.test(host) || host.includes(':');
}

/** A node or a proxy: it has a lock, and may have a worker. */
export type Subject = { kind: 'node'; name: NodeName } | { kind: 'proxy'; name: Fqdn };

/** Anything that has a lock, so that only one workflow at a time changes it. */
export interface Lockable {
  kind: Subject['kind'] | 'cluster' | 'cobbler' | 'ca' | 'invitation';
  name: string;
}

/** Names a subject's task queue, the workflow that locks it, and its entry in a map of mixed subjects. */
export function idOf({ kind, name }: { kind: 'server' | Lockable['kind']; name: string }): string {
  return `${kind}/${name}`;
}
