import { z } from 'zod';
import { entry } from '../operations/entry';

export const HEALTH_OPERATIONS = {
  watchHealth: entry({
    description: "Keep the changes of every site's health as events, and send them to the webhook",
    input: z.object({}),
    result: z.void(),
    summary: () => "Watch the fleet's health",
    unlisted: true,
  }),
};
