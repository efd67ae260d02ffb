import { z } from 'zod';
import { entry, warnings } from '../operations/entry';
import {
  caName,
  job,
  outcome,
  pathOf,
  REASONS,
  renewalRequest,
  revocationRequest,
  rotationRequest,
  stragglers,
  subjectsOf,
  sweepRequest,
  tally,
} from './requests';

export const CERTIFICATE_OPERATIONS = {
  renewCertificates: entry({
    description: "Renew a name's certificates, or all that are due",
    input: sweepRequest.prefault({}),
    result: tally.extend({ warnings }),
    summary: ({ name }) => `Renew ${name ?? 'the certificates that are due'}`,
    route: 'POST /renewals',
    form: renewalRequest,
    command: 'cert renew',
  }),
  revokeCertificate: entry({
    description: "Revoke a node's or a proxy's identity",
    input: revocationRequest,
    result: z.object({
      kind: z.enum(['node', 'proxy']),
      name: z.string(),
      state: z.literal('revoked'),
      proxies: z.array(z.string()).describe('The proxy itself, or those on the node'),
      warnings,
    }),
    summary: ({ name }) => `Revoke ${name}`,
    route: 'POST /revocations',
    command: 'cert revoke',
  }),
  rotateCa: entry({
    description: 'Rotate a CA, or give the rotation that is running',
    input: rotationRequest,
    result: z.object({ ca: caName, fingerprint: z.string(), behind: stragglers, warnings }),
    summary: ({ ca }) => `Rotate the ${ca} CA`,
    route: 'POST /rotations',
    command: 'cert rotate-ca',
  }),
  renewOne: entry({
    description: 'Renew one certificate for a sweep',
    input: job.extend({ patient: z.boolean().default(false) }).refine(({ role }) => role !== 'ca', {
      path: ['role'],
      error: 'is ca, which is rotated and not renewed',
    }),
    result: outcome,
    summary: (task) => `Renew ${pathOf(task)}: ${REASONS[task.reason]}`,
    subject: subjectsOf,
    unlisted: true,
  }),
};
