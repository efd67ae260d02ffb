/** Turns a route, such as `DELETE /nodes/:name`, and its input into a request. The client and the web page share this. */
import { invalid } from '../errors';
import type { Route } from '../fleet/permissions';

export type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

export interface Call {
  method: Method;
  path: string;
  body?: object;
}

export function partsOfRoute(route: Route): { method: Method; path: string; parameters: string[] } {
  const [method, path = ''] = route.split(' ');
  return { method: method as Method, path, parameters: path.match(/(?<=:)\w+/g) ?? [] };
}

/** The fields that the path does not take go in the body, or in the query of a DELETE. */
export function callOf(route: Route, input: object): Call {
  const { method, path: pattern, parameters } = partsOfRoute(route);
  const fields = Object.entries(input).filter(([, value]) => value !== undefined);
  const text = new Map(fields.map(([name, value]) => [name, String(value)]));
  const path = pattern.replace(/:(\w+)/g, (_, name: string) => segment(name, text.get(name) ?? ''));
  const isRest = ([name]: [string, unknown]): boolean => !parameters.includes(name);
  if (method !== 'DELETE') return { method, path, body: Object.fromEntries(fields.filter(isRest)) };
  const query = String(new URLSearchParams([...text].filter(isRest)));
  return { method, path: query ? `${path}?${query}` : path };
}

/** Encodes what a user typed as one segment of a URL path. A segment of dots would lead to another route. */
export function segment(field: string, typed: string): string {
  if (/^\.*$/.test(typed.trim())) throw invalid(`${field}: ${JSON.stringify(typed)} is not a name`);
  return encodeURIComponent(typed.slice(0, 300));
}
