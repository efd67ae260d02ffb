import { Agent, request } from 'undici';
import type { Engine } from '../../adapters/engine/engine';
import { expecting } from '../../adapters/pki/handshake';
import { readCapped } from '../../adapters/system/streams';
import { pause } from '../../adapters/system/waiting';
import { attempt, BeachheadError, hasCode, messageOf } from '../../model/errors';
import { PROBE_TIMEOUT, START_WITHIN } from '../../model/nodes/healing';
import { PROXY_HEALTH_PATH } from '../../model/proxies/files';
import { PROBE_PATH } from '../../model/proxies/forwarding';
import { proxyLinks, type ProxyLinks } from '../../model/proxies/status';
import type { Deployment } from '../../model/sites/engine';
import { SECOND } from '../../model/values/quantities';

const MAX_ANSWER_BYTES = 16 * 1024;
const loopback = new Agent({ connect: { timeout: PROBE_TIMEOUT } });

export interface HealthAnswer {
  links?: ProxyLinks;
}

/**
 * Asks whether the proxy on this port still answers. It uses plain HTTP, which passes through nginx and the cache as
 * HTTPS does: no restart would mend an expired certificate, and a renewed one is not known to the node.
 */
export async function askHealth(port: number): Promise<HealthAnswer | undefined> {
  try {
    // A new connection each time, since an open one proves nothing about the port.
    const { statusCode, body } = await request(`http://127.0.0.1:${port}${PROXY_HEALTH_PATH}`, {
      headers: { accept: 'application/json' },
      signal: AbortSignal.timeout(PROBE_TIMEOUT),
      reset: true,
      dispatcher: loopback,
    });
    const text = String(await readCapped(body, MAX_ANSWER_BYTES, 'The answer'));
    return statusCode === 200 ? { links: attempt(() => proxyLinks.parse(JSON.parse(text))) } : undefined;
  } catch {
    return undefined;
  }
}

/** Asks the proxy on this host as a client would: by its name, over TLS verified against its CA if it has one. */
export class ProxyProbe {
  constructor(private readonly deployment: Deployment) {}

  async proveServing(engine: Engine, container: string): Promise<void> {
    const deadline = performance.now() + START_WITHIN;
    for (;;) {
      const answer = await this.statusOf(PROXY_HEALTH_PATH).catch((error: unknown) => error);
      if (answer === 200) return;
      const alive = (await engine.container(container))?.state === 'running';
      const starting = hasCode(
        answer,
        'ECONNREFUSED',
        'ECONNRESET',
        'UND_ERR_CONNECT_TIMEOUT',
        'UND_ERR_HEADERS_TIMEOUT',
      );
      if (!alive || !starting || performance.now() > deadline) {
        const symptom = alive ? `does not serve (${messageOf(answer)})` : 'stopped as it started';
        const log = (await engine.logs(container, 5)).trim().slice(-800);
        throw new BeachheadError('NotServing', `The container ${symptom}. Its log ends:\n${log}`);
      }
      await pause(100);
    }
  }

  /** An unreachable parent is only a warning. It may just be down, but a mistyped name should not go unnoticed. */
  async parentWarnings(): Promise<string[]> {
    const status = await this.statusOf(PROBE_PATH).catch(() => 504);
    if (status !== 502 && status !== 504) return [];
    const { fqdn } = this.deployment;
    return [
      `${fqdn} serves, but cannot reach or verify its parent. "beachhead proxy show ${fqdn}" says why.`,
    ];
  }

  private async statusOf(path: string): Promise<number> {
    const { fqdn, ports, fingerprint, servingCa } = this.deployment;
    const checkPeer = expecting({ name: fqdn, fingerprint: fingerprint ?? '' });
    const dispatcher = new Agent({
      connect: { ca: servingCa, servername: fqdn, checkServerIdentity: checkPeer, timeout: 5 * SECOND },
      headersTimeout: 5 * SECOND,
    });
    try {
      const url =
        fingerprint === undefined
          ? `http://127.0.0.1:${ports.http}${path}`
          : `https://127.0.0.1:${String(ports.https)}${path}`;
      return (await request(url, { method: 'HEAD', headers: { host: fqdn }, dispatcher })).statusCode;
    } finally {
      await dispatcher.destroy();
    }
  }
}
