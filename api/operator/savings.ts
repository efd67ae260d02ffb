import { savingsQuery, savingsView } from '../../model/fleet/savings';
import { Savings } from '../../services/fleet/savings';
import type { OperatorParts, Routes } from './routes';

export function savingsRoutes(app: Routes, parts: OperatorParts): void {
  const savings = new Savings(parts);

  app.get(
    '/savings',
    {
      schema: {
        summary: "Add up the bytes that the proxies' caches saved",
        querystring: savingsQuery,
        response: { 200: savingsView },
      },
    },
    ({ query }) => savings.report(query),
  );
}
