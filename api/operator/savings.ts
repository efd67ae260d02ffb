import { savingsQuery, savingsView } from '../../model/fleet/savings';
import { Savings } from '../../services/fleet/savings';
import { scopeOf } from './access';
import type { OperatorParts, Routes } from './routes';

export function savingsRoutes(app: Routes, { fleet }: OperatorParts): void {
  const savings = new Savings(fleet);

  app.get(
    '/savings',
    {
      schema: {
        summary: "Add up the bytes that the proxies' caches saved",
        querystring: savingsQuery,
        response: { 200: savingsView },
      },
    },
    (request) => savings.report(request.query, scopeOf(request).selector),
  );
}
