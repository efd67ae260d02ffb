/** What we add to the Temporal UI's one HTML document. */
import { createHash } from 'node:crypto';
import { PAGE_HEADER, PAGE_KEY_ITEM } from '../../model/fleet/page-key';

/** Makes the UI's requests carry the page's key, and sends the browser to sign in when the session has ended. */
const SESSION_SCRIPT = `{
  const send = fetch;
  window.fetch = async (...given) => {
    const request = new Request(...given);
    if (new URL(request.url).origin !== location.origin) return send(request);
    request.headers.set('${PAGE_HEADER}', localStorage.getItem('${PAGE_KEY_ITEM}') ?? 'none');
    const response = await send(request);
    if (response.status !== 401) return response;
    location.replace('/?next=' + encodeURIComponent(location.pathname + location.search));
    return new Promise(() => {});
  };
}`;

/** The UI drops its own content security policy when it is served under a path, so it gets one from us. */
export function withSession(original: string): { html: string; policy: string } {
  const html = original.replace(/<head>/i, `$&<script>${SESSION_SCRIPT}</script>`);
  const scripts = [...html.matchAll(/<script\b[^>]*>(.*?)<\/script>/gs)].map(
    ([, code = '']) => `'sha256-${createHash('sha256').update(code).digest('base64')}'`,
  );
  return {
    html,
    policy: `script-src 'self' ${scripts.join(' ')}; object-src 'none'; base-uri 'self'; frame-ancestors 'none'`,
  };
}
