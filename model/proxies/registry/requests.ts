/** How a proxy reads a request of the OCI distribution API, and an image's name. */
import { attempt } from '../../errors';
import { DOCKER_HUB, isRepositoryName, type Registry } from './settings';

const TAG = /^\w[\w.-]{0,127}$/;
const DIGEST = /^(sha256:[\da-f]{64}|sha512:[\da-f]{128})$/;
const ENDPOINT = /^\/v2\/(.+)\/(manifests|blobs|referrers|tags|blobs\/uploads)\/([^/]*)$/;

/** What a listing may be asked with. Nothing else of a client's query goes to the registry. */
const LISTING_PARAMETERS = ['n', 'last', 'artifactType'];

export type ContentKind = 'manifests' | 'blobs';

export type Asked =
  | { what: ContentKind; digest: string }
  | { what: 'tag'; tag: string }
  /** `target` is the rest of the path, with its query. */
  | { what: 'listing'; target: string };

export type RegistryRequest =
  | { what: 'version' | 'unsupported' | 'malformed' }
  | (Asked & { name: string; namespace: string | undefined });

export function isDigest(text: string): boolean {
  return DIGEST.test(text);
}

/** Returns undefined for a path that is no part of the API, such as a file that the parent has under /v2. */
export function readRegistryRequest(method: string, target: string): RegistryRequest | undefined {
  const [written = '', query] = target.split(/\?(.*)/s, 2);
  const path = attempt(() => decodeURIComponent(written)) ?? written;
  const [, name, endpoint, reference = ''] = ENDPOINT.exec(path) ?? [];
  const isRoot = path === '/v2/' || path === '/v2';
  if (path === '/v2/_catalog') return { what: 'unsupported' };
  if (name === undefined && !isRoot) return undefined;
  if ((method !== 'GET' && method !== 'HEAD') || endpoint === 'blobs/uploads') return { what: 'unsupported' };
  if (name === undefined) return { what: 'version' };

  const parameters = new URLSearchParams(query);
  const asked = isRepositoryName(name) ? askedBy(endpoint, reference, parameters) : undefined;
  return asked ? { ...asked, name, namespace: parameters.get('ns') ?? undefined } : { what: 'malformed' };
}

function askedBy(endpoint: string | undefined, reference: string, query: URLSearchParams): Asked | undefined {
  if ((endpoint === 'manifests' || endpoint === 'blobs') && isDigest(reference))
    return { what: endpoint, digest: reference };
  if (endpoint === 'manifests' && TAG.test(reference)) return { what: 'tag', tag: reference };
  if (endpoint === 'tags' ? reference !== 'list' : endpoint !== 'referrers' || !isDigest(reference))
    return undefined;
  const kept = new URLSearchParams([...query].filter(([name]) => LISTING_PARAMETERS.includes(name)));
  return { what: 'listing', target: `${endpoint}/${reference}${kept.size > 0 ? `?${kept.toString()}` : ''}` };
}

export interface Located<Known extends Registry> {
  registry: Known;
  /** As the registry names it. */
  repository: string;
}

/**
 * The repository that a client means. containerd names the registry's host in `namespace`. Other clients put the
 * registry's name first, but for Docker, which uses a mirror only for Docker Hub and names no registry.
 */
export function locate<Known extends Registry>(
  registries: Known[],
  name: string,
  namespace?: string,
): Located<Known> | undefined {
  const [first, ...rest] = name.split('/');
  const named = registries.find((each) => each.name === first);
  if (named && rest.length > 0 && namespace === undefined) return covering([named], rest.join('/'));
  const host = namespace ?? DOCKER_HUB;
  return covering(
    registries.filter((each) => each.host === host),
    name,
  );
}

function covering<Known extends Registry>(registries: Known[], name: string): Located<Known> | undefined {
  return registries
    .toSorted((a, b) => b.path.length - a.path.length)
    .map((registry) => ({
      registry,
      repository: registry.host === DOCKER_HUB && !name.includes('/') ? `library/${name}` : name,
    }))
    .find(({ registry: { path }, repository }) => path === '' || `${repository}/`.startsWith(`${path}/`));
}

/** What tells an image from a path among a warming's `repos`. */
export const IMAGE_PREFIX = 'image:';

export interface ImageName {
  /** Set if the name begins with what an engine takes for a host. */
  host: string | undefined;
  /** The rest of the name. */
  name: string;
  /** A digest if the name has one, and otherwise a tag. */
  reference: string;
}

/** Reads a name as `docker pull` does. */
export function readImageName(text: string): ImageName | undefined {
  const [, host, name = '', tag = 'latest', digest] =
    /^(?:([a-z\d-]+(?:(?:\.[a-z\d-]+)+(?::\d+)?|:\d+))\/)?([^:@]+)(?::([^@]+))?(?:@(.+))?$/.exec(text) ?? [];
  const isSound = isRepositoryName(name) && TAG.test(tag) && (digest === undefined || isDigest(digest));
  return isSound ? { host, name, reference: digest ?? tag } : undefined;
}

/** An image may be named as it is on the proxy, with or without the proxy's own name, or as it is elsewhere. */
export function locateImage<Known extends Registry>(
  registries: Known[],
  { host, name }: ImageName,
  isProxy: (hostname: string) => boolean,
): Located<Known> | undefined {
  if (host === undefined) return locate(registries, name);
  const isOnProxy = isProxy(host.replace(/:\d+$/, ''));
  return locate(registries, name, host) ?? (isOnProxy ? locate(registries, name) : undefined);
}

export function notMirrored(fqdn: string, name: string): string {
  return (
    `${fqdn} mirrors no registry that has ${name}. "beachhead proxy show ${fqdn}" lists its registries, ` +
    `and "beachhead proxy set ${fqdn} --registry NAME=URL" sets them.`
  );
}
