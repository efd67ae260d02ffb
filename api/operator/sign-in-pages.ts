/** The small pages at the end of a single sign-on. The web page's own code is not loaded for them. */
import type { FastifyReply } from 'fastify';
import { randomBytes } from 'node:crypto';
import { PAGE_KEY_ITEM } from '../../model/fleet/page-key';

const escaped = (text: string): string => text.replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);

/** A redirect would not do: it could not store the page key, and its request would lack a SameSite=Strict cookie. */
export function sendSignedIn(reply: FastifyReply, pageKey: string, next: string): FastifyReply {
  return send(
    reply,
    `<p id="next" data-key="${escaped(pageKey)}" data-url="${escaped(next)}">You are signed in.</p>`,
    `const { key, url } = document.getElementById('next').dataset;
     localStorage.setItem('${PAGE_KEY_ITEM}', key);
     location.replace(url);`,
  );
}

export function sendCode(reply: FastifyReply, name: string, code: string): FastifyReply {
  return send(
    reply,
    `<p>Paste this code where you ran <code>beachhead login</code>. It signs that terminal in as ${escaped(name)}.</p>
     <pre id="code">${escaped(code)}</pre>
     <p>If somebody else sent you here, do not give them the code.</p>`,
  );
}

export function sendFailure(reply: FastifyReply, message: string): FastifyReply {
  return send(reply, `<p role="alert">${escaped(message)}</p><p><a href="/">Back to the sign-in</a></p>`);
}

function send(reply: FastifyReply, body: string, script = ''): FastifyReply {
  const nonce = randomBytes(16).toString('hex');
  return reply
    .type('text/html; charset=utf-8')
    .header(
      'content-security-policy',
      `default-src 'none'; script-src 'nonce-${nonce}'; style-src 'nonce-${nonce}'; frame-ancestors 'none'`,
    )
    .send(
      `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Beachhead</title>
       <style nonce="${nonce}">
         body { font: 1rem/1.5 system-ui; max-width: 40rem; margin: 3rem auto; padding: 0 1rem }
         pre { user-select: all; white-space: pre-wrap; word-break: break-all }
       </style>
       <h1>Beachhead</h1>${body}<script nonce="${nonce}">${script}</script></html>`,
    );
}
