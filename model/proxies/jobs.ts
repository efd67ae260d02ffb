/** Warming and purging: what operators ask of many proxies at once, and what each answers. */
import { z } from 'zod';
import { MAX_REPOSITORIES, MAX_TARGETS } from '../limits';
import { webAddress } from '../values/addresses';
import { selector } from '../values/labels';
import { fqdn, secretName, type Fqdn } from '../values/names';
import { Broken, typedText } from '../values/parse';
import { waitingTime } from '../values/quantities';
import { isBootFile } from './cache/requests';
import { readImageName } from './registry/requests';

const TARGETS = {
  fqdns: z.array(fqdn).min(1, 'must name a proxy').max(MAX_TARGETS).optional(),
  all: z.boolean().optional(),
  selector: selector.optional().describe('Labels, as in region=north,tier!=test'),
};

export type Targets = z.output<z.ZodObject<typeof TARGETS>>;

const ONE_CHOICE = { path: ['fqdns'], error: 'give exactly one of FQDNs, "all" and "selector"' };

function choosesOnce({ fqdns, all, selector }: Targets): boolean {
  return [fqdns, all, selector].filter(Boolean).length === 1;
}

export function describeTargets({ fqdns, selector }: Targets): string {
  if (fqdns) return fqdns.length === 1 ? fqdns.join() : `${fqdns.length} proxies`;
  return selector === undefined ? 'all proxies' : `the proxies with ${selector.slice(0, 100)}`;
}

/** A URL on the parent or on a proxy, or just its path. */
const place = typedText(placeIn);

function placeIn(text: string): string | Broken {
  if (text.includes('?'))
    return new Broken('must not have a query; store a token as a secret, and name that');
  if (/%(?![\da-f]{2})/i.test(text)) return new Broken('has a "%" that must be written %25');
  const isPath = text.startsWith('/');
  const parsed = webAddress.safeParse(isPath ? `https://parent${text}` : text);
  if (!parsed.success || (!isPath && !text.includes('://')))
    return new Broken('must be a URL with no user name, or a path that begins with "/"');
  return isPath ? new URL(parsed.data).pathname : parsed.data;
}

/** A Saltboot image's address has its organisation in the query. */
const bootFile = typedText((text): string | Broken => {
  const [, address = '', query = ''] = /^(.*?)((?<=\/saltboot\/.*)\?orgid=\d+)?$/.exec(text) ?? [];
  const found = placeIn(address);
  if (found instanceof Broken) return found;
  // The parent's URL may have a path, which is not known here.
  const names = new URL(found, 'https://parent').pathname.split(/(?=\/)/);
  if (!names.some((_, at) => isBootFile(names.slice(at).join(''))))
    return new Broken('must be a file under /os-images, /saltboot or /tftp');
  return found + query;
});

/** The path at which a proxy's clients request `address`, with its query and no final slash. */
export function pathOnProxy(address: string, parent: string): string {
  const below = `${address}/`.startsWith(`${parent}/`) ? address.slice(parent.length) : address;
  const { pathname, search } = new URL(below, 'https://proxy');
  return pathname.replace(/\/$/, '') + search;
}

const imageName = typedText((text): string | Broken =>
  readImageName(text)
    ? text
    : new Broken("must be an image's name as an engine pulls it, in lower case, such as corp/shop/pos:1"),
);

const architecture = typedText((text): string | Broken =>
  /^[\w-]{1,30}$/.test(text) ? text.toLowerCase() : new Broken('must be a name such as x86_64 or amd64'),
);

export const warmRequest = z
  .strictObject({
    ...TARGETS,
    repos: z.array(place).max(MAX_REPOSITORIES).default([]),
    files: z.array(bootFile).max(MAX_REPOSITORIES).optional().describe('Saltboot images and boot files'),
    images: z.array(imageName).max(MAX_REPOSITORIES).optional().describe('Images of mirrored registries'),
    architectures: z.array(architecture).max(20).optional().describe('Without it, all that there are'),
    tokenSecret: secretName.optional().describe('The stored secret with a channel token, or USER:PASSWORD'),
    dryRun: z.boolean().default(false),
    now: z.boolean().default(false).describe("Do not wait for sites' windows. Their caps still hold."),
    within: waitingTime.default('7d').describe('When to stop, and report the proxies that are not ready'),
  })
  .refine(choosesOnce, ONE_CHOICE)
  .refine(({ repos, files = [], images = [] }) => repos.length + files.length + images.length > 0, {
    path: ['repos'],
    error: 'must name a repository, unless a file or an image is named',
  });

export const purgeRequest = z
  .strictObject({
    ...TARGETS,
    path: place.optional().describe('Drop only this file, or what is in this folder'),
  })
  .refine(choosesOnce, ONE_CHOICE);

/** The workflow that fills one cache, and the signal that makes it read its site's limits again. */
export const FILL = { type: 'fillProxy', limitsChanged: 'limitsChanged' } as const;

/** One proxy of a job, with its site's limits. */
const target = z.object({
  fqdn,
  parent: z.string(),
  bandwidth: z.string().optional(),
  /** The maintenance window, as text to display. */
  window: z.string().optional(),
  /** Lets this proxy, and no other, fetch the job's token from the gateway while the job runs. */
  ticket: z.string().optional(),
});
export type Target = z.output<typeof target>;

/** What a proxy is told to warm. It goes into workflow histories, so none of it is secret. */
const warmSpec = target.pick({ bandwidth: true, ticket: true }).extend({
  /** Boot files and images are listed here too. A proxy that cannot warm them then fails, and does not say that it is ready. */
  repos: z.array(z.string()),
  architectures: z.array(z.string()).optional(),
  /** The proxy stops at this time by itself, since the server may be unable to reach it then. */
  until: z.number().optional(),
});
export type WarmSpec = z.output<typeof warmSpec>;

const count = z.int().nonnegative();

/** The packages and the metadata that clients fetch from some repositories, and how much of that a cache lacks. */
export const survey = z.object({
  files: count,
  bytes: count,
  missingFiles: count,
  missingBytes: count,
  fits: z.boolean(),
  /** The first few files that could not be fetched from the parent. */
  failures: z.array(z.string().max(1000)).max(10),
  /** Why a client may fail even once all that the parent has is fetched. */
  warning: z.string().max(1000).optional(),
});

export type Survey = z.output<typeof survey>;

export const purged = z.object({ files: count, bytes: count });
export type Purged = z.output<typeof purged>;

export const readiness = survey
  .omit({ fits: true, failures: true, warning: true })
  .partial()
  .extend({
    fqdn: z.string(),
    state: z.enum(['ready', 'incomplete', 'offline', 'failed']),
    fetchedBytes: count.optional().describe('What was missing at the start, and is not now'),
    reason: z.string().optional(),
  });
export type Readiness = z.output<typeof readiness>;

/** The input of `fillProxy`. `order` is the stored name for what the proxy is to warm. */
export const fillRequest = z.object({
  target,
  order: warmSpec,
  before: readiness,
  deadline: z.number(),
  now: z.boolean().optional(),
});

export const purgeOutcome = purged.partial().extend({
  fqdn: z.string(),
  state: z.enum(['purged', 'offline', 'failed']),
  reason: z.string().optional(),
});

export function readinessOf(fqdn: Fqdn, { fits, failures, warning, ...counts }: Survey): Readiness {
  if (counts.missingFiles === 0) return { fqdn, state: 'ready', ...counts, reason: warning };
  if (!fits)
    return {
      fqdn,
      state: 'failed',
      ...counts,
      reason: 'It would not fit. Raise --max-cache, free some of its disk, or name an --arch.',
    };
  const state = failures.length > 0 ? 'failed' : 'incomplete';
  return { fqdn, state, ...counts, reason: failures[0] ?? warning };
}
