import { addressesView } from '../../model/fleet/addresses';
import type { Uplinks } from '../../services/fleet/uplinks';
import type { Routes } from './routes';

export function addressRoutes(app: Routes, { uplinks }: { uplinks: Uplinks }): void {
  app.get(
    '/addresses',
    {
      schema: {
        summary: "List the gateway's present and former addresses, and the sites that need each",
        response: { 200: addressesView },
      },
    },
    () => uplinks.addresses(),
  );
}
