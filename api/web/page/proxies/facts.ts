/** What a proxy's page says of its settings and its reports. */
import { dayOf } from '../../../../model/fleet/savings';
import { SALT_PORTS, TFTP_PORT } from '../../../../model/proxies/files';
import type { Day, ReportView } from '../../../../model/proxies/status';
import { DAY } from '../../../../model/values/quantities';
import type { ProxyView } from '../../../../model/views';
import { counted } from '../kit/words';

const DAYS = 30;

export function portsOf({ httpPort, httpsPort, tls, salt, ssh, sshPort, tftp }: ProxyView): string {
  return [
    `${httpPort} (HTTP)`,
    tls !== 'none' && `${httpsPort} (HTTPS)`,
    salt && `${Object.values(SALT_PORTS).join(' and ')} (Salt)`,
    ssh && `${sshPort} (Salt SSH)`,
    tftp && `${TFTP_PORT}/udp (TFTP)`,
  ]
    .filter(Boolean)
    .join(', ');
}

export function bootStateOf(
  { tftp, tftpFrom }: ProxyView,
  { status, newestSnapshot }: Partial<ReportView> = {},
): string {
  if (!tftp) return 'TFTP is off';
  if (tftpFrom === 'parent') return 'From its parent, on demand';
  if (newestSnapshot === undefined) return 'No sync has run';
  if (!status?.bootFiles) return 'Waiting for its first sync';
  const { snapshot, files } = status.bootFiles;
  return `${snapshot === newestSnapshot ? 'In sync' : 'Behind the newest sync'}, with ${counted(files, 'file')}`;
}

/** The thirty days up to the last that has counts, with `valueOf` each day that has any. */
export function seriesOf(
  days: Day[],
  valueOf: (day: Day) => number | undefined,
): { day: string; value: number | undefined }[] {
  const last = Math.max(...days.map(({ day }) => Date.parse(day)));
  return Array.from({ length: DAYS }, (_, index) => {
    const day = dayOf(last - (DAYS - 1 - index) * DAY);
    const counts = days.find((each) => each.day === day);
    return { day, value: counts && valueOf(counts) };
  });
}

/** As in the manual's guide to running a proxy yourself. */
export function runScriptOf(fqdn: string): string {
  return `mkdir config && tar -xzf ${fqdn}.tar.gz -C config
docker run -d --name beachhead-proxy --pull never --restart unless-stopped \\
  --network host --tmpfs /run -v "$PWD/config:/etc/uyuni:ro" \\
  -v proxy-cache:/var/cache/beachhead -v proxy-logs:/var/log/beachhead \\
  localhost/beachhead-proxy:latest`;
}
