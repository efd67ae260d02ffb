import { chromium, type Browser } from 'playwright-core';
import { findOnPath } from '../../adapters/system/programs';

/** Debian's Chromium, which can reach nothing but loopback. */
export function launchBrowser(): Promise<Browser> {
  return chromium.launch({
    executablePath: findOnPath('chromium'),
    args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1', '--disable-quic', '--disable-sync'],
  });
}
