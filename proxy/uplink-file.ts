import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { unlessMissing, writeAtomically } from '../adapters/system/files';
import { attempt } from '../model/errors';
import { uplinkState, type UplinkState } from '../model/sites/uplinks';
import type { WorkerSettings } from './configuration';
import { FILES } from './layout';

/** Beside the TLS updates, in the folder of the cache volume that only the worker can read. */
const PATH = join(dirname(FILES.tlsKept), 'uplink.json');

const saved = uplinkState.extend({ format: z.literal(1), identity: z.string() });

/** The gateway's addresses that a proxy has learnt. Its HTTP proxy is always the one in its tarball. */
export class UplinkFile {
  constructor(private readonly settings: Pick<WorkerSettings, 'gateway' | 'httpProxy'>) {}

  /** A file that is damaged, or that came with another proxy's volume, counts as none. */
  async read(): Promise<UplinkState> {
    const { gateway, httpProxy } = this.settings;
    const text = (await unlessMissing(readFile(PATH, 'utf8'))) ?? '';
    const learnt = attempt(() => saved.parse(JSON.parse(text)));
    if (learnt?.identity !== gateway.identity) return { gateways: gateway.addresses, httpProxy };
    // The tarball may be newer than the file, if the proxy was off during a rename.
    const addresses = [...gateway.addresses, ...(learnt.fallbacks?.addresses ?? [])];
    return { ...learnt, httpProxy, fallbacks: { addresses, httpProxies: [] } };
  }

  write(state: UplinkState): Promise<void> {
    const { identity } = this.settings.gateway;
    return writeAtomically(PATH, JSON.stringify({ ...state, format: 1, identity, httpProxy: undefined }));
  }
}
