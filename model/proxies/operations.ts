import { z } from 'zod';
import { MAX_BYTES } from '../limits';
import { entry, warnings, type Subjects } from '../operations/entry';
import { containerChange } from '../sites/engine';
import { accepted, proxyResult, proxyView } from '../views';
import {
  describeTargets,
  fillRequest,
  purgeOutcome,
  purgeRequest,
  readiness,
  warmRequest,
  type Targets,
} from './jobs';
import { importRequest, proxyForm, proxyName, proxyRequest, type ProxyRequest } from './record';

const onlyProxy = ({ fqdn }: { fqdn: string }): Subjects => ({ proxy: fqdn });
const proxyAndNode = ({ fqdn, node }: ProxyRequest): Subjects => ({ proxy: fqdn, node: node ?? undefined });
const firstTarget = ({ fqdns }: Targets): Subjects => ({ proxy: fqdns?.[0] });

const revisedProxy = proxyResult.extend({
  container: containerChange.optional().describe('What its node did to its container, if the node says'),
});

const acceptedProxy = accepted.extend({ fqdn: z.string() });

export const PROXY_OPERATIONS = {
  onboardProxy: entry({
    description: 'Onboard a proxy',
    input: proxyRequest,
    result: revisedProxy,
    summary: ({ fqdn }) => `Onboard ${fqdn}`,
    subject: proxyAndNode,
    route: 'POST /proxies',
    form: proxyForm,
    answer: acceptedProxy,
    command: 'proxy add',
  }),
  importProxy: entry({
    description: 'Take over a proxy from the tarball that Uyuni made for it',
    input: importRequest,
    result: revisedProxy,
    summary: ({ fqdn }) => `Import ${fqdn}`,
    subject: proxyAndNode,
    route: 'POST /proxy-imports',
    form: proxyForm.omit({ fqdn: true }).extend({ tarball: z.base64('must be the file in base64') }),
    maxBytes: 2 * MAX_BYTES.tarball,
    answer: acceptedProxy.extend({ warnings }),
  }),
  updateProxy: entry({
    description: 'Change a proxy',
    input: proxyRequest,
    result: revisedProxy,
    summary: ({ fqdn }) => `Change ${fqdn}`,
    subject: onlyProxy,
    route: 'PATCH /proxies/:fqdn',
    form: proxyForm,
    answer: acceptedProxy,
    command: 'proxy set',
  }),
  adoptProxy: entry({
    description: 'Adopt a proxy that is not on record',
    input: proxyName,
    result: proxyView.extend({ warnings }),
    summary: ({ fqdn }) => `Adopt ${fqdn}`,
    subject: onlyProxy,
    route: 'POST /proxies/:fqdn/adoption',
    command: 'proxy adopt',
  }),
  removeProxy: entry({
    description: 'Remove a proxy',
    input: proxyName,
    result: z.object({ fqdn: z.string(), state: z.literal('removed'), warnings }),
    summary: ({ fqdn }) => `Remove ${fqdn}`,
    subject: onlyProxy,
    route: 'DELETE /proxies/:fqdn',
    answer: acceptedProxy,
    command: 'proxy remove',
  }),
  warmProxies: entry({
    description: 'Fill caches with the newest packages',
    input: warmRequest,
    result: z.object({ ready: z.boolean(), dryRun: z.boolean(), proxies: z.array(readiness), warnings }),
    summary: (targets) => `Warm ${describeTargets(targets)}`,
    subject: firstTarget,
    route: 'POST /warmings',
    command: 'proxy warm',
  }),
  purgeProxies: entry({
    description: 'Drop all or a part of caches',
    input: purgeRequest,
    result: z.object({ proxies: z.array(purgeOutcome), warnings }),
    summary: (targets) => `Purge ${describeTargets(targets)}`,
    subject: firstTarget,
    route: 'POST /purges',
    command: 'proxy purge',
  }),
  inspectProxy: entry({
    description: 'Have a proxy report now',
    input: proxyName,
    result: z.boolean().describe('Whether it did'),
    summary: ({ fqdn }) => `Inspect ${fqdn}`,
    subject: onlyProxy,
    command: 'proxy show',
    unlisted: true,
  }),
  fillProxy: entry({
    description: "Fill one cache, in its site's windows",
    input: fillRequest,
    result: readiness,
    summary: ({ target }) => `Fill ${target.fqdn}`,
    subject: ({ target }) => onlyProxy(target),
    unlisted: true,
  }),
  restoreProxy: entry({
    description: 'Have a node that has joined again run one of its proxies',
    input: proxyName,
    result: z.void(),
    summary: ({ fqdn }) => `Restore ${fqdn}`,
    subject: onlyProxy,
    unlisted: true,
  }),
};
