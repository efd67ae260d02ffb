/**
 * The server's Temporal: one that the settings name, or the embedded one with authenticated endpoints for operators.
 */
import type { NetConnectOpts } from 'node:net';
import type { DataDirectory } from '../../adapters/system/data-directory';
import { listenOnLoopback } from '../../adapters/system/sockets';
import { accessFrom, type TemporalAccess } from '../../adapters/temporal/connection';
import { startEmbeddedTemporal, USUAL_PORTS } from '../../adapters/temporal/embedded';
import { findIsolation } from '../../adapters/temporal/isolation';
import { findTemporal } from '../../adapters/temporal/program';
import { openTunnel } from '../../adapters/temporal/tunnel';
import { createGrpcProxy } from '../../api/temporal/grpc';
import { createRedirector } from '../../api/temporal/ui';
import { TEMPORAL_UI_PATH } from '../../model/fleet/temporal-calls';
import type { Settings } from '../../model/settings';
import { splitHostPort } from '../../model/values/addresses';
import type { Services } from '../../services/services';

export type Defer = (cleanup: () => Promise<unknown>) => void;

interface Temporal {
  /** For the server's own connections. */
  access: TemporalAccess;
  /** For operators. */
  address: string;
  uiUrl: string | undefined;
  /** The UI itself, which has no sign-in. */
  ui: NetConnectOpts | undefined;
}

type StartTemporal = (parts: Pick<Services, 'fleet' | 'log'>, defer: Defer) => Promise<Temporal>;

/** Validates the Temporal settings before a first start creates anything. Returns the function that starts Temporal. */
export async function planTemporal(
  data: DataDirectory,
  settings: Settings['temporal'],
  apiUrl: string,
): Promise<StartTemporal> {
  const { address, uiAddress, namespace } = settings;
  const ourUiUrl = apiUrl + TEMPORAL_UI_PATH;
  if (address !== undefined) {
    const access = await accessFrom(settings, address);
    const ui = uiAddress === undefined ? undefined : splitHostPort(uiAddress);
    return () => Promise.resolve({ access, address, ui, uiUrl: settings.uiUrl ?? (ui && ourUiUrl) });
  }

  const isolation = await findIsolation(settings.trustLocalUsers);
  return async (parts, defer) => {
    const { log } = parts;
    const program = await findTemporal(settings.program, log.info.bind(log));
    const files = { database: data.file('temporal.db'), socketFolder: data.file('temporal-sockets') };
    const { grpc, ui, stop } = await startEmbeddedTemporal({ ...files, program, namespace, isolation }, log);
    defer(stop);
    const { access, close } = await openTunnel(grpc);
    defer(close);
    const proxy = await listenOnLoopback(createGrpcProxy(parts, grpc), USUAL_PORTS.grpc);
    defer(proxy.close);
    defer((await listenOnLoopback(createRedirector(ourUiUrl), USUAL_PORTS.ui)).close);
    return { access, address: proxy.address, ui, uiUrl: settings.uiUrl ?? ourUiUrl };
  };
}
