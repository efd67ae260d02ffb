/** The lines of nginx's configuration that present the serving certificate. */

export const TLS_MODULES = ['ndk_http_module', 'ngx_http_lua_module'].map(
  (name) => `load_module /usr/lib/nginx/modules/${name}.so;`,
);

/**
 * Each handshake reads the file, so a new certificate needs no reload. A reload closes idle connections, and fails the
 * request that a client is just sending on one.
 *
 * A variable in ssl_certificate would do that without Lua. But nginx then opens the file twice, so a handshake during a
 * replacement pairs the old certificate with the new key and fails. It also parses the key at every handshake.
 */
export function certificateDirectives(path: string): string[] {
  return [
    `ssl_certificate ${path};`,
    `ssl_certificate_key ${path};`,
    `ssl_certificate_by_lua_block {
      local ssl = require "ngx.ssl"
      local file = assert(io.open("${path}"))
      local text = file:read("*a")
      file:close()
      local parsed = package.loaded.serving_certificate
      if not parsed or parsed.text ~= text then
        parsed = { text = text, chain = assert(ssl.parse_pem_cert(text)), key = assert(ssl.parse_pem_priv_key(text)) }
        package.loaded.serving_certificate = parsed
      end
      assert(ssl.clear_certs())
      assert(ssl.set_cert(parsed.chain))
      assert(ssl.set_priv_key(parsed.key))
    }`,
  ];
}
