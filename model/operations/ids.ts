/** The servers' task queue. Every workflow loads this file, even a lock, so it imports no schema. */
export const CONTROL_QUEUE = 'beachhead';

/** Temporal's SQL databases hold workflow ids of at most this length. An FQDN alone may have 253 characters. */
const MAX_ID_LENGTH = 255;

const SHORT_PREFIXES: Partial<Record<string, string>> = {
  proxy: 'p',
  'boot-files': 'b',
  'renewal/proxy': 'r',
  'renewal/proxy-identity': 'i',
};

/** Shortens an id that ends in a long FQDN, by giving it a prefix of one letter. */
export function fitWorkflowId(id: string): string {
  const cut = id.lastIndexOf('/');
  const short = id.length > MAX_ID_LENGTH && SHORT_PREFIXES[id.slice(0, cut)];
  return short ? short + id.slice(cut) : id;
}
