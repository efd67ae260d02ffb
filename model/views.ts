/** What the API answers and `--json` prints. These are public: fields are only ever added. */
import { z } from 'zod';
import { verdict } from './health/verdict';
import { nodeState } from './nodes/contact';
import { step, waitingOn } from './operations/steps';
import { shownSettings } from './proxies/setting-schemas';
import { statusView } from './proxies/status';
import { hostReport, route } from './sites/engine';

export const operationLink = z.object({ id: z.string(), url: z.string() });

export const operationView = operationLink.extend({
  run: z.string().describe('Tells apart the operations that have had this id'),
  type: z.string(),
  summary: z.string().optional(),
  state: z.enum(['running', 'done', 'failed', 'cancelled']),
  /** What an operation that ran to its end failed at, or left to finish by itself. */
  shortfall: z.string().optional(),
  node: z.string().optional(),
  proxy: z.string().optional(),
  cluster: z.string().optional(),
  startedAt: z.string(),
  startedBy: z.string().optional().describe('A token, a person or "(schedule)"'),
  startedWithin: z.string().optional().describe('The selector to which its starter was limited'),
  partOf: z.string().optional().describe('The operation that started it'),
  endedAt: z.string().optional(),
  waitingOn: waitingOn.optional(),
  temporalUrl: z.string().optional(),
});

export const operationDetail = operationView.extend({
  steps: z.array(step),
  result: z.unknown().optional(),
  error: z.object({ code: z.string(), message: z.string() }).optional(),
});

export const accepted = z.object({ operation: operationLink });

export const certificateView = z.object({
  role: z.string(),
  subject: z.string(),
  names: z.array(z.string()),
  serial: z.string(),
  fingerprint: z.string(),
  notAfter: z.string(),
  pem: z.string(),
});

const nodeSummary = z.object({
  name: z.string(),
  state: nodeState,
  joinedAt: z.string().optional(),
  lastContact: z.string().optional(),
  address: z.string().optional(),
  version: z.string().optional(),
  image: z.string().optional(),
  labels: z.record(z.string(), z.string()),
  bandwidth: z.string().optional(),
  window: z.string().optional(),
  /** Why the newest join failed. */
  failure: z.string().optional(),
  operation: operationLink,
});

export const nodeView = nodeSummary.extend(verdict.shape);

export const joinLineView = nodeView.extend({
  joinCommand: z.string(),
  expiresAt: z.string(),
  attempt: z.int(),
  warnings: z.array(z.string()),
});

export const nodeStatus = nodeView.extend({
  proxies: z.array(z.string()),
  /** Absent if the node did not answer. */
  host: hostReport.optional(),
});

export const proxyView = z.object({
  fqdn: z.string(),
  state: z.enum(['onboarding', 'pending', 'ready']),
  ...shownSettings.shape,
  salt: z.boolean(),
  ssh: z.boolean(),
  fingerprint: z.string().optional(),
  tarballDigest: z.string().optional(),
  image: z.string().optional(),
});

export const listedProxy = proxyView.extend(verdict.shape);

export const proxyDetail = listedProxy.extend({
  /** Absent until a container has reported. Unless `online`, it is as old as its `lastContact`. */
  status: statusView.extend({ online: z.boolean() }).optional(),
});

export const uyuniView = z.object({ url: z.string(), user: z.string(), warnings: z.array(z.string()) });

export const proxyResult = proxyView.extend({
  changed: z.boolean(),
  /** Set if the proxy has moved to another image. */
  previousImage: z.string().optional(),
  /** What is left for the operator to do about TLS. */
  nextSteps: z.array(z.string()),
  tarballFrom: route.optional(),
  warnings: z.array(z.string()),
});

export const imageView = z.object({
  role: z.string(),
  reference: z.string(),
  source: z.enum(['store', 'registry']),
  size: z.number().optional(),
  /** Absent for an image in a registry. */
  platforms: z.array(z.string()).optional(),
});

export type Accepted = z.output<typeof accepted>;
export type CertificateView = z.output<typeof certificateView>;
export type ImageView = z.output<typeof imageView>;
export type JoinLineView = z.output<typeof joinLineView>;
export type ListedProxy = z.output<typeof listedProxy>;
export type NodeStatus = z.output<typeof nodeStatus>;
export type NodeSummary = z.output<typeof nodeSummary>;
export type NodeView = z.output<typeof nodeView>;
export type OperationDetail = z.output<typeof operationDetail>;
export type OperationLink = z.output<typeof operationLink>;
export type OperationView = z.output<typeof operationView>;
export type ProxyDetail = z.output<typeof proxyDetail>;
export type UyuniView = z.output<typeof uyuniView>;
export type ProxyResult = z.output<typeof proxyResult>;
export type ProxyView = z.output<typeof proxyView>;

/** A page may be short, or empty, and still have a next one. */
export interface Page<Item> {
  items: Item[];
  next?: string;
}
