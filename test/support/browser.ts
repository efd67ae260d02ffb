import { chromium } from 'playwright-core';
import { findOnPath } from '../../adapters/programs';

/** Debian's Chromium, which can reach nothing but loopback. */
export function launchBrowser() {
  return chromium.launch({
    executablePath: findOnPath('chromium'),
    args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1', '--disable-quic', '--disable-sync'],
  });
}
