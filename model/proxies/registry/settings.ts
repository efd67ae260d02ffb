/** The registries that a proxy mirrors, as `--registry` names them. */
import { webAddress } from '../../values/addresses';
import { Broken, typedText } from '../../values/parse';

export const MAX_REGISTRIES = 20;
export const DOCKER_HUB = 'docker.io';

const DOCKER_HUB_URL = 'https://registry-1.docker.io';
const DOCKER_HUB_HOST = /^((index|registry-1)\.)?docker\.io$/;

const NAME_PART = String.raw`[a-z\d]+(?:(?:\.|__?|-+)[a-z\d]+)*`;
const REPOSITORY = new RegExp(`^${NAME_PART}(?:/${NAME_PART})*$`);

/** Whether it follows the grammar of the OCI distribution specification, which has no "..", "%" or capital. */
export function isRepositoryName(text: string): boolean {
  return text.length <= 255 && REPOSITORY.test(text);
}

export interface Registry {
  /** The first part of its images' names on the proxy. */
  name: string;
  origin: string;
  /** The first part of its images' names elsewhere, such as docker.io. */
  host: string;
  /** Only this repository and those under it are mirrored. It is empty if all are. */
  path: string;
}

/** NAME, or NAME=URL. */
export const registrySetting = typedText((text): string | Broken => {
  const [typedName = '', typedUrl] = text.split(/\s*=\s*(.*)/s, 2);
  const name = typedName.toLowerCase();
  const isPlain = isRepositoryName(name) && !name.includes('/');
  if (typedUrl === undefined && !(isPlain && name.includes('.')))
    return new Broken(
      'must be a host name alone, such as quay.io, or NAME=URL, such as corp=https://registry.example.com:5000',
    );
  if (!isPlain || name.length > 100)
    return new Broken('must begin with a name of letters, digits, ".", "_" and "-", as in corp=URL');
  if (name === 'library' || name.startsWith('beachhead-'))
    return new Broken("has a name that is kept for Docker's or Beachhead's own images; choose another");
  if (typedUrl === undefined) return DOCKER_HUB_HOST.test(name) ? DOCKER_HUB : name;

  const url = webAddress.safeParse(typedUrl).data;
  if (url === undefined)
    return new Broken('must have a URL such as https://HOST[:PORT][/PATH] after "=", with no login in it');
  const path = new URL(url).pathname.slice(1);
  if (/^v2(\/|$)/.test(path) || (path !== '' && !isRepositoryName(path)))
    return new Broken(
      'may have as its path only the start of repositories\' names, in lower case and with no "/v2"',
    );
  return `${name}=${url}`;
});

/** Takes what `registrySetting` gave. */
export function registryOf(setting: string): Registry {
  const [name = '', address = `https://${name}`] = setting.split('=');
  const url = new URL(address);
  const isHub = DOCKER_HUB_HOST.test(url.host);
  return {
    name,
    origin: isHub ? DOCKER_HUB_URL : url.origin,
    // A name with a dot is a host's, as engines read it. The URL is then that of another mirror of that host.
    host: name.includes('.') ? name : isHub ? DOCKER_HUB : url.host,
    path: url.pathname.slice(1),
  };
}
