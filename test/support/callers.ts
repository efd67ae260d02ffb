import { gunzipSync } from 'node:zlib';
import { beachhead, type TestServer } from './server';

/** Somebody with a token of their own. `heard` has the text of every answer that they have had. */
export class TokenHolder {
  readonly heard: string[] = [];

  private constructor(
    private readonly server: TestServer,
    readonly token: string,
  ) {}

  static async of(server: TestServer, request: object) {
    const { status, body } = await server.http('POST', '/tokens', request);
    expect({ status, body }).toMatchObject({ status: 200 });
    return new TokenHolder(server, body.token);
  }

  /** `request` is a method and a path, such as "GET /nodes". */
  async ask(request: string, body?: object) {
    const [method, path] = request.split(' ');
    const headers = { authorization: `Bearer ${this.token}`, connection: 'close' };
    if (body) headers['content-type'] = 'application/json';
    const url = this.server.apiUrl + (path === '/metrics' ? path : `/api/v1${path}`);
    const response = await fetch(url, { method, headers, body: JSON.stringify(body) });
    const type = response.headers.get('content-type');
    const bytes = Buffer.from(await response.arrayBuffer());
    const text = String(type.includes('gzip') ? gunzipSync(bytes) : bytes);
    this.heard.push(text);
    return { status: response.status, text, body: type.includes('json') ? JSON.parse(text) : undefined };
  }

  /** Starts an operation, and follows it to its end as this caller. */
  async run(request: string, body?: object) {
    const started = await this.ask(request, body);
    expect(started).toMatchObject({ status: 202 });
    await this.server.ended(started.body.operation.id);
    return (await this.ask(`GET /operations/${started.body.operation.id}`)).body;
  }

  cli(...words: string[]) {
    return beachhead(words, { BEACHHEAD_URL: this.server.apiUrl, BEACHHEAD_TOKEN: this.token });
  }
}

export const refusal = (status: number, words: string | RegExp = '') => ({
  status,
  body: {
    error: {
      message: typeof words === 'string' ? expect.stringContaining(words) : expect.stringMatching(words),
    },
  },
});

/** The routes that the server itself describes, as the table of permissions names them. */
export async function routesOf(server: TestServer) {
  const { paths } = await (await fetch(`${server.apiUrl}/api/v1/openapi.json`)).json();
  const described = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map(
      (method) => `${method.toUpperCase()} ${path.replace('/api/v1', '').replace(/{(\w+)}/g, ':$1')}`,
    ),
  );
  return [...described, 'GET /metrics'].sort();
}
