import { request } from 'undici';
import { BeachheadError } from '../../model/errors';
import { describeLinkFailure } from '../../model/sites/link-failures';
import { SECOND } from '../../model/values/quantities';
import { discard } from './http-client';
import { authorizationOf } from './url-login';

export async function postToWebhook(url: URL, body: object): Promise<void> {
  // Name only the host: the rest of the URL may be a secret, and error messages go into workflow histories.
  const webhook = `The webhook at ${url.host}`;
  const reply = await request(url.origin + url.pathname + url.search, {
    method: 'POST',
    headers: { 'content-type': 'application/json', authorization: authorizationOf(url) },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(10 * SECOND),
    reset: true,
  }).catch((error: unknown) => {
    throw new BeachheadError('Unavailable', describeLinkFailure(webhook, error));
  });
  discard(reply);
  if (reply.statusCode >= 300)
    throw new BeachheadError('Unavailable', `${webhook} answers ${reply.statusCode}.`);
}
