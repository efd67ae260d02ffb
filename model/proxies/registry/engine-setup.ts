/** The part of a client's script that makes the proxy a mirror for Docker, Podman and containerd. */
import { shellQuote } from '../../values/text';
import { DOCKER_HUB, registryOf, type Registry } from './settings';

const CRI_REGISTRY = '[plugins."io.containerd.grpc.v1.cri".registry]';
const CONFIG_PATH = 'config_path = "/etc/containerd/certs.d"';

/** `address` is the proxy's name, with its port unless that is 443. `rewrite` is the function of the whole script. */
export function engineScript(address: string, settings: string[], roots: string[]): string {
  if (settings.length === 0) return '';
  const registries = settings.map(registryOf);
  const hosts = [...new Set(registries.map(({ host }) => host))];
  const mark = `# Written by the client-setup of ${address}`;
  const hasRoots = roots.length > 0;

  return `
mark=${shellQuote(mark)}
# Arguments: a file, and its content.
put() {
  [ "$(cat "$1" 2>/dev/null)" != "$2" ] || return 0
  mkdir -p "$(dirname "$1")"
  printf '%s\\n' "$2" >"$1"
  chmod 644 "$1"
  echo "Wrote $1"
}

# A running engine does not see a new CA of the system's, so it gets one of its own. Argument: its certs.d folder.
write_hosts() {
  ca=$1/${shellQuote(address)}/beachhead.crt
  ${hasRoots ? `put "$ca" ${shellQuote(roots.map((root) => root.trim()).join('\n'))}` : ':'}
  for file in "$1"/*/hosts.toml; do
    grep -qsxF "$mark" "$file" || continue
    case $file in ${hosts.map((host) => `"$1"/${shellQuote(host)}/hosts.toml`).join(' | ')}) continue ;; esac
    rm "$file"
    echo "Removed $file"
  done
  for host in ${hosts.map(shellQuote).join(' ')}; do
    file=$1/$host/hosts.toml
    if [ -s "$file" ] && ! grep -qxF "$mark" "$file"; then
      echo "Left $file as it is: this script did not write it. Add https://${address} to it as a host."
      continue
    fi
    # With a hosts.toml, Docker would no longer count the registry among its insecure ones.
    if [ "$1" = /etc/docker/certs.d ] && grep -qsF "\\"$host\\"" /etc/docker/daemon.json; then continue; fi
    # An engine also stops reading the certificates beside a hosts.toml, which a push to the registry needs.
    cas= pairs=
    for each in "$1/$host"/*.crt; do [ ! -f "$each" ] || cas="$cas'$each', "; done
    for each in "$1/$host"/*.cert; do [ ! -f "$each" ] || pairs="$pairs['$each', '\${each%.cert}.key'], "; done
    put "$file" "$mark\${cas:+
ca = [\${cas%, }]}\${pairs:+
client = [\${pairs%, }]}
[host.\\"https://${address}\\"]
  capabilities = [\\"pull\\", \\"resolve\\"]${hasRoots ? '\n  ca = \\"$ca\\"' : ''}"
  done
}
${dockerScript(address, registries)}${podmanScript(address, registries)}${CONTAINERD_SCRIPT}`;
}

/** Docker's classic image store has a mirror only for Docker Hub, and reads no hosts.toml. */
function dockerScript(address: string, registries: Registry[]): string {
  const setting = `"registry-mirrors": ["https://${address}"]`;
  // The file is read as one line, so that an empty object is found however it is laid out.
  const edit = String.raw`:a; $!{N;ba}; s#^[[:space:]]*(\{[[:space:]]*\})?[[:space:]]*$#{ ${setting} }#; t; s#\{#{ ${setting},#`;
  const forHub = `
  file=/etc/docker/daemon.json
  if grep -qsF ${shellQuote(`"https://${address}"`)} "$file"; then :
  # Docker does not start if a setting is both a flag and in this file.
  elif grep -qs '"registry-mirrors"' "$file" || grep -qsa -e '^--registry-mirror' -z /proc/[0-9]*/cmdline; then
    echo "Left $file as it is: Docker has other mirrors. Put https://${address} first among them."
  else
    if [ -s "$file" ]; then rewrite ${shellQuote(edit)} "$file" || true; else put "$file" ${shellQuote(`{ ${setting} }`)}; fi
    systemctl reload docker 2>/dev/null || echo "Reload Docker to finish."
  fi`;
  const others = registries
    .filter(({ host }) => host !== DOCKER_HUB)
    .map(({ name, host }) => `With Docker, pull ${host}/IMAGE as ${address}/${name}/IMAGE.`);
  return `
if command -v dockerd >/dev/null; then
  write_hosts /etc/docker/certs.d${registries.some(({ host }) => host === DOCKER_HUB) ? forHub : ''}
${others.map((line) => `  echo ${shellQuote(line)}\n`).join('')}fi
`;
}

function podmanScript(address: string, registries: Registry[]): string {
  const tables = new Map(
    registries.map(({ name, host, path }) => {
      const under = path && `/${path}`;
      const mirror = `[[registry.mirror]]\nlocation = "${address}/${name}${under}"`;
      return [host + under, `\n\n[[registry]]\nlocation = "${host}${under}"\n${mirror}`];
    }),
  );
  const additions = [...tables].map(
    ([prefix, table]) => `  add_mirror ${shellQuote(prefix)} ${shellQuote(table)}\n`,
  );
  return `
if command -v podman >/dev/null || [ -d /etc/containers ]; then
  file=/etc/containers/registries.conf.d/${shellQuote(`beachhead-${address.replace(/:.*/, '').slice(0, 200)}.conf`)}
  tables=$mark
  # Our table would replace another for the same registry, which may block it.
  add_mirror() {
    for other in /etc/containers/registries.conf /etc/containers/registries.conf.d/*.conf; do
      [ "$other" != "$file" ] || continue
      grep -sE '^[[:space:]]*(prefix|location)[[:space:]]*=' "$other" | tr "'" '"' | grep -qF "\\"$1\\"" || continue
      echo "Left $1 as $other has it. Add ${address} there as a mirror."
      return
    done
    tables=$tables$2
  }
${additions.join('')}  put "$file" "$tables"
fi
`;
}

/** containerd 1 reads certs.d for Kubernetes only if told to, and does not start if it also has mirrors of the old kind. */
const CONTAINERD_SCRIPT = String.raw`
if command -v containerd >/dev/null; then
  write_hosts /etc/containerd/certs.d
  file=/etc/containerd/config.toml
  effective=$(containerd --config "$file" config dump 2>/dev/null || containerd config default)
  if echo "$effective" | grep -qE 'config_path *=.*/etc/containerd/certs\.d|^disabled_plugins *=.*cri'; then :
  elif echo "$effective" | grep -qE '\.registry\.(mirrors\.|configs\..*\.tls)'; then
    echo "Left $file as it is: it has mirrors or TLS settings of the old kind. Move them to /etc/containerd/certs.d, and set config_path."
  else
    if [ ! -s "$file" ]; then
      put "$file" ${shellQuote(`version = 2\n\n${CRI_REGISTRY}\n  ${CONFIG_PATH}`)}
    elif grep -qE '^[[:space:]]*version *= *2' "$file" && ! grep -qE '^[^#]*registry' "$file"; then
      rewrite ${shellQuote(String.raw`$s#$#\n\n${CRI_REGISTRY}\n  ${CONFIG_PATH}#`)} "$file" || true
    else
      rewrite ${shellQuote(String.raw`/^[[:space:]]*\[.*\.registry\]/,/^[[:space:]]*\[/s#config_path *= *(""|'')#${CONFIG_PATH}#`)} "$file" || true
    fi
    if grep -qF ${shellQuote(CONFIG_PATH)} "$file"; then
      echo "Restart containerd to finish."
    else
      echo "Left $file as it is: set its registry's config_path to /etc/containerd/certs.d, and restart containerd."
    fi
  fi
fi
`;
