export interface Connection {
  /** The API's address, such as `https://hub.example.com:7480`. */
  url: string;
  /** An API token. */
  token: string;
  /** The CA to trust for an `https:` address, as PEM text. By default, those that Node trusts. */
  ca?: string;
}

/** People paste the API's address with its path, or with a slash at the end. */
export function baseOf(url: string): string {
  return url.trim().replace(/(\/api\/v1)?\/*$/, '');
}
