import { once } from 'node:events';
import { connect, createServer } from 'node:http2';
import { eventually } from '../support/conditions';
import { relayTo } from '../support/grpc-relay';
import { stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';
import { BareNode } from '../support/site';

// A relay in front of a real Temporal has a load balancer's limit on streams, and can refuse as Temporal Cloud does.
describe('behind a front end', () => {
  let owner: TestServer, server: TestServer, upstream, front, refusal;
  let polls = 0;

  beforeAll(async () => {
    owner = await new TestServer().start();
    succeeded(await owner.temporalCli(['operator', 'namespace', 'create', '-n', 'sites']));
    upstream = connect(`http://${owner.temporalAddress}`).on('error', () => undefined);
    front = createServer({ settings: { maxConcurrentStreams: 128 } }).on(
      'stream',
      relayTo(upstream, async ({ headers, body, forward }) => {
        if (refusal && headers[':path'].endsWith('/ListWorkflowExecutions'))
          return { body: Buffer.alloc(0), trailers: refusal };
        const isSite = Number(headers[':path'].endsWith('/PollActivityTaskQueue') && body.includes('node/'));
        polls += isSite;
        return forward({ authorization: `Bearer ${owner.apiToken}` }).finally(() => (polls -= isSite));
      }),
    );
    await once(front.listen(0, '127.0.0.1'), 'listening');
    server = await new TestServer({
      temporal: { address: `127.0.0.1:${front.address().port}`, namespace: 'sites' },
    }).start();
  });
  afterAll(async () => {
    await stopEverything();
    front.close();
    upstream.destroy();
  });

  test('sites hold more polls than one connection allows, and another still gets its steps', async () => {
    const nodes = await Promise.all([1, 2, 3, 4, 5].map((number) => BareNode.join(server, `n${number}`)));
    for (const node of nodes) for (let count = 0; count < 28; count++) node.poll().catch(() => undefined);
    try {
      await eventually(() => expect(polls).toBe(140));
      nodes.push(await BareNode.join(server, 'last'));
    } finally {
      await Promise.all(nodes.map(({ connection }) => connection.close()));
    }
  });

  test.each([
    [7, 'Request unauthorized.', 'Misconfigured', /refuses this server permission \(Request unauthorized\)/],
    [8, 'namespace rate limit exceeded', 'RateLimited', /limits \(namespace rate limit exceeded\)/],
  ])("Temporal's status %i reaches the operator as what it is", async (status, said, code, message) => {
    refusal = { 'grpc-status': status, 'grpc-message': said };
    const { body } = await server.http('GET', '/operations').finally(() => (refusal = undefined));
    expect(body.error).toEqual({ code, message: expect.stringMatching(message) });
  });

  test('so does a namespace that has been deleted', async () => {
    succeeded(await owner.temporalCli(['operator', 'namespace', 'delete', '-n', 'sites', '--yes']));
    for (const path of ['/operations', '/operations/any'])
      await eventually(async () =>
        expect((await server.http('GET', path)).body.error).toEqual({
          code: 'Misconfigured',
          message: expect.stringContaining('Temporal has no namespace sites'),
        }),
      );
  });
});
