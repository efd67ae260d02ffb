/** The command lines that Uyuni builds to reach a client through its proxies. */
export const PROXY_KEY = '/var/lib/spacewalk/mgrsshtunnel/.ssh/id_susemanager_ssh_push';
export const READ_KEY = `cat ${PROXY_KEY}.pub`;

/** The first hop is made on a lab host, which shares root's home with the machine, and must not write there. */
export function hop(key: string, proxy: string, more = '', port = 8022) {
  const own = key === PROXY_KEY ? '' : ' -F none -o UserKnownHostsFile=/run/known_hosts -o BatchMode=yes';
  return `/usr/bin/ssh${own} -p ${port} -i ${key} -o StrictHostKeyChecking=no -o User=mgrsshtunnel ${more} ${proxy}`;
}

/** `last` is added to the options of the last proxy's segment. */
export function chain(serverKey: string, proxies: string[], last = '') {
  return proxies
    .map((proxy, index) =>
      hop(index === 0 ? serverKey : PROXY_KEY, proxy, index === proxies.length - 1 ? last : ''),
    )
    .join(' ');
}

/** What the last proxy runs for a tunnel client. */
export function tunnel(client: string, ownKey: string) {
  const options = '-o StrictHostKeyChecking=no -o User=root';
  return `/usr/bin/ssh -i ${PROXY_KEY} ${options} -R 1233:localhost:443 ${client} ssh -i ${ownKey} -W ${client}:22 ${options} ${client}`;
}
