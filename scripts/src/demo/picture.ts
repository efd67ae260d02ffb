/** `npm run picture`: takes the README's picture of the web page, in Chromium. */
import { join } from 'node:path';
import { DataDirectory } from '../../../adapters/system/data-directory';
import { ROOT } from '../../../adapters/system/installation';
import { say } from '../../../adapters/system/progress';
import { pollFor } from '../../../adapters/system/waiting';
import { MINUTE } from '../../../model/values/quantities';
import { runToExit } from '../../../workers/entry';
import { OwnServer } from '../bench/own-server';
import { launchBrowser } from '../browser';
import { fillWithShops } from './sample-fleet';

const PICTURE = join(ROOT, 'docs', 'systems.png');

runToExit(() =>
  OwnServer.during(async (server) => {
    say('Making a fleet');
    await fillWithShops(server);
    const firstEvent = async (): Promise<unknown> => (await server.api.call<unknown[]>('GET', '/events'))[0];
    await pollFor(firstEvent, 1000, AbortSignal.timeout(2 * MINUTE));
    const token = await new DataDirectory(join(server.folder, 'data')).readSecret('api-token');

    const browser = await launchBrowser();
    try {
      const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, deviceScaleFactor: 1.5 });

      await page.goto(server.api.url);
      await page.getByLabel('API token').fill(token ?? '');
      await page.keyboard.press('Enter');
      for (const card of ['Needs attention', 'Recent events', 'Bytes saved'])
        await page.getByRole('region', { name: card }).locator('li, figure').first().waitFor();
      await page.screenshot({ path: PICTURE });
      say(`Wrote ${PICTURE}`);
    } finally {
      await browser.close();
    }
  }),
);
