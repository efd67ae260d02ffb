/** Routes for finding out what is wrong. */
import { z } from 'zod';
import { packTarball, type PackedFile } from '../../adapters/formats/archive';
import { messageOf } from '../../model/errors';
import { checkControl } from '../../model/fleet/confinement';
import { check } from '../../model/fleet/diagnosis';
import { maskedText } from '../../model/fleet/masking';
import type { Scope } from '../../model/fleet/scope';
import { MAX_LOG_LINES } from '../../model/limits';
import { nodeRequest } from '../../model/nodes/record';
import { viewOfProxy } from '../../model/proxies/record';
import type { Fqdn, NodeName } from '../../model/values/names';
import { wholeNumber } from '../../model/values/quantities';
import { redacted } from '../../model/values/redaction';
import { VERSION } from '../../model/version';
import { readLog } from '../../services/nodes/logs';
import { scopeOf } from './access';
import { statusOfNode } from './inspection';
import { asDownload, type OperatorParts, type Routes } from './routes';

const OPERATIONS_IN_A_BUNDLE = 20;

export function diagnosisRoutes(app: Routes, parts: OperatorParts): void {
  app.get(
    '/doctor',
    {
      schema: {
        summary: 'Check what the server depends on',
        querystring: z.strictObject({
          now: wholeNumber(0, Number.MAX_SAFE_INTEGER)
            .optional()
            .describe("The caller's time, in milliseconds"),
        }),
        response: { 200: z.array(check) },
      },
    },
    ({ query: { now } }) =>
      parts.doctor.examine(now === undefined ? [] : [['this machine', now - Date.now()]]),
  );

  app.get(
    '/nodes/:name/support',
    { schema: { summary: 'Download a bundle for whoever helps with a node', params: nodeRequest } },
    async (request, reply) => {
      const { name } = request.params;
      // The bundle has the operations of the node's cluster.
      checkControl(scopeOf(request), name);
      const bundle = await supportBundle(parts, name, scopeOf(request));
      return reply.headers(asDownload(`${name}-support.tar.gz`)).send(bundle);
    },
  );
}

/** Whatever cannot be collected is listed in about.txt and does not fail the bundle, since the node may be offline. */
async function supportBundle(parts: OperatorParts, name: NodeName, scope: Scope): Promise<Buffer> {
  const { fleet, operations, overview, register } = parts;
  const status = await statusOfNode(parts, name, scope);
  const files: PackedFile[] = [];
  const missing = status.host ? [] : [`${name} is ${status.state}, so there are no logs.`];
  const add = async (file: string, gather: () => Promise<string | object>): Promise<void> => {
    try {
      const found = await gather();
      const text = typeof found === 'string' ? found : JSON.stringify(found, null, 2);
      files.push({
        name: `${name}/${file}`,
        mode: 0o600,
        content: redacted(maskedText(scope)(text)),
      });
    } catch (error) {
      missing.push(`${file}: ${messageOf(error)}`);
    }
  };
  const logOf = async (proxy?: Fqdn): Promise<string> =>
    (await readLog(parts, { name, proxy, tail: MAX_LOG_LINES })).log;

  await add('node.json', () => Promise.resolve(status));
  await add('certificates.json', async () =>
    (await Promise.all([name, ...status.proxies].map((each) => register.named({ name: each })))).flat(),
  );
  await add('operations.json', async () =>
    Promise.all(
      (await operations.list({ node: name, limit: OPERATIONS_IN_A_BUNDLE })).map(({ id }) =>
        operations.show(id),
      ),
    ),
  );
  if (status.host) await add('worker.log', () => logOf());
  for (const proxy of status.proxies) {
    await add(`${proxy}/proxy.json`, async () => {
      const last = await fleet.statuses.get(proxy);
      return {
        ...viewOfProxy(await fleet.requireProxy(proxy)),
        status: last && overview.report(proxy, last),
      };
    });
    if (status.host) await add(`${proxy}/proxy.log`, () => logOf(proxy as Fqdn));
  }
  await add('about.txt', () =>
    Promise.resolve(
      [`Made by Beachhead ${VERSION} at ${new Date().toISOString()}.`, ...missing, ''].join('\n'),
    ),
  );
  return packTarball(files);
}
