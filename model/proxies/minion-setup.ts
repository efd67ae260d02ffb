/**
 * The part of a client's script that changes Salt's `master`. A client may have no YAML parser, so sed changes the
 * usual forms in place, and the script names each file that it leaves.
 */
import { unbracket } from '../values/addresses';
import { shellQuote } from '../values/text';
import { SALT_PORTS } from './files';

const MASTER_KEY = String.raw`^(\xef\xbb\xbf)?["']?master["']?[[:space:]]*:`;
const MINIONS = ['salt', 'venv-salt-minion'];

/** The hold space keeps the line that began the top-level setting, so a `master` among the grains is not touched. */
const ONLY_MASTER = String.raw`/^[^[:space:]#-].*:([[:space:]]|$)/h; x; /${MASTER_KEY}/!{x;b}`;

const BEFORE_HOST = String.raw`^([^#]*[[:space:]"',[]|)`;
const AFTER_HOST = String.raw`\.?((:${SALT_PORTS.request})?([]"',[:space:]]|$))`;

/** `rewrite` is the function of the whole script. */
export function minionScript(parent: string, fqdn: string): string {
  const literal = (host: string): string => host.replace(/[.[\]]/g, '\\$&');
  const bare = literal(unbracket(parent));
  const edit = [
    ONLY_MASTER,
    // Other settings may refer to an anchor, and would change with it.
    '/^[^#]*&/{x;b}; x; /^[^#]*&/b',
    // Without quotes, an IPv6 address in brackets is a list.
    ...(parent.startsWith('[') ? [`s/^([^#]*["'])${literal(parent)}${AFTER_HOST}/\\1${fqdn}\\2/I`] : []),
    `s/${BEFORE_HOST}${bare}${AFTER_HOST}/\\1${fqdn}\\2/I`,
  ].join('; ');
  const word = (host: string): string => {
    const inName = host.includes(':') ? '[:alnum:]:._-' : '[:alnum:]._-';
    return shellQuote(String.raw`^([^#]*[^#${inName}]|)${host}\.?([^${inName}]|$)`);
  };
  const ports = Object.values(SALT_PORTS).join('|');

  return `
is_parent=${word(bare)}
is_proxy=${word(literal(fqdn))}
master_in() { sed -nE ${shellQuote(`${ONLY_MASTER}; x; s/${MASTER_KEY}//; p`)} "$1"; }
has_master() { master_in "$1" | grep -qiE "$2"; }

for minion in ${MINIONS.join(' ')}; do
  set -- /etc/$minion/minion /etc/$minion/minion.d/*.conf
  if grep -shE '^(master|publish)_port *:' "$@" | grep -qvE ${shellQuote(`^[a-z_]* *:[ "']*(${ports})([^0-9]|$)`)}; then
    echo "Left the minion in /etc/$minion as it is: it uses other ports than the proxy carries."
    continue
  fi
  restart=false installed=false reported=false
  for config; do
    [ -f "$config" ] || continue
    installed=true
    # A list that has the proxy already may have the parent on purpose, to fall back on.
    if ! has_master "$config" "$is_proxy" && rewrite ${shellQuote(edit)} "$config"; then restart=true; fi
    if has_master "$config" "$is_proxy"; then
      has_master "$config" "$is_parent" && echo "Left ${parent} among the masters in $config, beside the proxy."
    elif grep -qiE "$is_parent" "$config" && grep -qE ${shellQuote(String.raw`^[^#]*\bmaster["']?[[:space:]]*(:|$)`)} "$config"; then
      echo "Left $config as it is: this script cannot change a master in that form. Set it to ${fqdn} by hand."
    elif has_master "$config" .; then
      echo "Left $config as it is: its master is not ${parent}. To use the proxy, set it to ${fqdn}."
    elif ! grep -qE '^(default_)?include *:' "$config"; then
      continue
    fi
    reported=true
    grep -qE '^(default_)?include *:' "$config" && echo "Left the files that $config includes. Check them for a master."
  done
  if $installed && ! $reported; then
    echo "Left the minion in /etc/$minion as it is: no file there sets a master. To use the proxy, set it to ${fqdn}."
  fi
  $restart || continue
  service=\${minion%-minion}-minion
  systemctl try-restart "$service" 2>/dev/null || echo "Restart $service to finish."
done
`;
}

export function withoutSaltScript(fqdn: string): string {
  return `
for minion in ${MINIONS.join(' ')}; do
  [ ! -d /etc/$minion ] || echo "Left the minion in /etc/$minion as it is: ${fqdn} does not carry Salt."
done
`;
}
