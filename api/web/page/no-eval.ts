/** Zod would try to compile its schemas, which the page's content security policy forbids. This must load before any schema. */
import { z } from 'zod';

z.config({ jitless: true });
