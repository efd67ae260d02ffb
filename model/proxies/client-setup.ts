import { shellQuote } from '../values/text';
import type { ProxyView } from '../views';
import { minionScript, withoutSaltScript } from './minion-setup';
import { engineScript } from './registry/engine-setup';

/**
 * A script that points a client at a proxy: it trusts the proxy's CA, and replaces the parent with the proxy in the
 * repositories and in Salt, and makes it the mirror of its registries. `roots` is empty if the server does not have the proxy's certificate.
 */
export function clientSetupScript(proxy: ProxyView, roots: string[]): string {
  const parent = new URL(proxy.server);
  const port = proxy.tls === 'none' || proxy.httpsPort === 443 ? '' : `:${proxy.httpsPort}`;
  const pattern = (text: string): string => text.replace(/[.+[\]]/g, '\\$&');
  const parentPort = parent.port === '' ? '(:80|:443)?' : `:${parent.port}`;
  const place = `${pattern(parent.hostname)}${parentPort}${pattern(parent.pathname.replace(/\/$/, ''))}`;
  const edits = {
    // A repository's address may have a login in it, and apt's auth.conf names it with no scheme.
    repositories: `s#https?://([^/@ ]*@)?${place}([/?[:space:]]|$)#https://\\1${proxy.fqdn}${port}\\${parent.port === '' ? 3 : 2}#gI`,
    logins: `s#^(machine +)(https?://)?${place}([/[:space:]]|$)#\\1${proxy.fqdn}${port}\\${parent.port === '' ? 4 : 3}#I`,
  };

  return `#!/bin/sh
# Points this machine at ${proxy.fqdn}. Run it as root. Running it again changes nothing.
# Each file that it changes is first copied to the same path under /var/backups/beachhead.
set -eu
# In another locale, sed skips a line with bytes that are not text there.
export LC_ALL=C

# Arguments: a sed expression, then files. Succeeds if it changed any.
rewrite() {
  expression=$1 changed=1
  shift
  for file; do
    [ -f "$file" ] || continue
    [ "$(sed -E "$expression" "$file")" != "$(cat "$file")" ] || continue
    backup=/var/backups/beachhead$file
    mkdir -p "$(dirname "$backup")" && cp -p "$file" "$backup" || exit
    sed -E -i --follow-symlinks "$expression" "$file" || exit
    echo "Changed $file"
    changed=0
  done
  return $changed
}
${roots.length === 0 ? '' : trustScript(proxy.fqdn, roots)}
rewrite ${shellQuote(edits.repositories)} \\
  /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/yum.repos.d/*.repo /etc/zypp/repos.d/*.repo ||
  echo ${shellQuote(`No repository here names ${parent.host}.`)}
rewrite ${shellQuote(edits.logins)} /etc/apt/auth.conf /etc/apt/auth.conf.d/* || true
${engineScript(proxy.fqdn + port, proxy.registries, roots)}${proxy.salt ? minionScript(parent.hostname, proxy.fqdn) : withoutSaltScript(proxy.fqdn)}`;
}

/** OpenSSL's folder of hashed names leaves out a file with two certificates, so each root gets its own. */
function trustScript(fqdn: string, roots: string[]): string {
  return `
for folder in /etc/pki/trust/anchors /etc/pki/ca-trust/source/anchors /usr/local/share/ca-certificates; do
  [ -d $folder ] || continue
  name=$folder/beachhead-${fqdn.slice(0, 200)}
  rm -f "$name"_*.crt
  for root in ${roots.map((root) => shellQuote(root.trim())).join(' ')}; do
    printf '%s\\n' "$root" >"$name.crt"
    chmod 644 "$name.crt"
    name="$name"_
  done
done
if command -v update-ca-trust >/dev/null; then update-ca-trust; else update-ca-certificates >/dev/null; fi
echo "Trusting the CA of ${fqdn}"
`;
}
