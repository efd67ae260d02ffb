export function loginOf({ username, password }: URL): { username: string; password: string } | undefined {
  if (username === '') return undefined;
  return { username: decodeURIComponent(username), password: decodeURIComponent(password) };
}

/** The Basic authorization header for a URL that holds a user name. */
export function authorizationOf(url: URL): string | undefined {
  const login = loginOf(url);
  return login && `Basic ${Buffer.from(`${login.username}:${login.password}`).toString('base64')}`;
}
