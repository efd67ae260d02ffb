import type { Deployment } from '../sites/engine';
import { SALT_PORTS, TFTP_PORT } from './files';

export interface ProxyPort {
  port: number;
  protocol: 'tcp' | 'udp';
  /** For an operator who cannot free the port. */
  remedy: string;
}

/** The ports of its host on which a proxy listens. */
export function portsOfProxy({ ports, salt, tftp }: Deployment): ProxyPort[] {
  const tcp = (port: number, remedy: string): ProxyPort => ({ port, protocol: 'tcp', remedy });
  return [
    tcp(ports.http, 'choose another with --http-port'),
    ...(ports.https === undefined ? [] : [tcp(ports.https, 'choose another with --https-port')]),
    ...(salt ? Object.values(SALT_PORTS).map((port) => tcp(port, 'leave Salt out with --no-salt')) : []),
    ...(ports.ssh === undefined ? [] : [tcp(ports.ssh, 'choose another with --ssh-port, or give --no-ssh')]),
    ...(tftp ? [{ port: TFTP_PORT, protocol: 'udp' as const, remedy: 'leave TFTP out with --no-tftp' }] : []),
  ];
}
