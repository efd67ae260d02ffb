import { jobFor, jobsAskedFor, statusOf, type Entry } from '../../model/certificates/renewal-policy';
import {
  afterRevoking,
  alertsOf,
  type Alert,
  type CertificateRef,
  type Job,
  type RevocationRequest,
  type Role,
  type ServerRole,
} from '../../model/certificates/requests';
import type { ResultOf } from '../../model/operations/table';
import { shutOutNode, shutOutProxy } from '../../services/fleet/shutting-out';
import type { Services } from '../../services/services';

/** One run of a sweep starts about this many renewals, which keeps its history far from Temporal's limit. */
const JOBS_IN_A_RUN = 250;
const ALERTS_IN_A_RUN = 100;

export interface Survey {
  checked: number;
  jobs: Job[];
  /** Certificates with an alert that has not been sent to the webhook yet. */
  troubled: CertificateRef[];
  /** The key after which the next survey continues. Absent at the end. */
  next?: string;
}

export const certificateActivities = ({ fleet, register, listeners, webhook }: Services) => {
  const alertsFor = (entry: Entry): Alert[] => alertsOf(statusOf(entry, fleet.policy, Date.now()));

  const hasUnsentAlert = async (entry: Entry): Promise<boolean> => {
    for (const alert of webhook ? alertsFor(entry) : []) if (await webhook?.shouldSend(alert)) return true;
    return false;
  };

  return {
    /** Only what is due comes back, so a sweep's history does not grow with the fleet. */
    async surveyCertificates({ after }: { after?: string }): Promise<Survey> {
      const survey: Survey = { checked: 0, jobs: [], troubled: [] };
      for await (const { entries, last } of register.pages(after)) {
        survey.checked += entries.length;
        for (const entry of entries) {
          const job = jobFor(entry, Date.now());
          if (job) survey.jobs.push(job);
          if (await hasUnsentAlert(entry)) survey.troubled.push({ role: entry.role, name: entry.name });
        }
        if (survey.jobs.length >= JOBS_IN_A_RUN || survey.troubled.length >= ALERTS_IN_A_RUN)
          return { ...survey, next: last };
      }
      return survey;
    },

    async planRenewal(request: { name: string; role?: Role }): Promise<Job[]> {
      return jobsAskedFor(request.name, await register.named(request));
    },

    renewServerCertificate({ role, replaces }: { role: ServerRole; replaces?: string }): Promise<void> {
      return listeners.renew(role, replaces);
    },

    /** Without `failure`, this clears the record of an earlier failure. */
    recordRenewal({ failure, ...ref }: CertificateRef & { failure?: string }): Promise<void> {
      return register.noteFailure(ref, failure);
    },

    async sendAlerts({ about }: { about: CertificateRef[] }): Promise<'sent' | 'no webhook'> {
      if (!webhook) return 'no webhook';
      for (const ref of about)
        for (const alert of (await register.named(ref)).flatMap(alertsFor)) await webhook.send(alert);
      return 'sent';
    },

    async revokeIdentity(request: RevocationRequest): Promise<ResultOf<'revokeCertificate'>> {
      const { kind, name } = await register.revocable(request);
      if (kind === 'proxy') await shutOutProxy(fleet, name, request.reason);
      const proxies = kind === 'node' ? await shutOutNode(fleet, name, request.reason) : [name];
      return { kind, name, state: 'revoked', proxies, warnings: afterRevoking(proxies) };
    },
  } as const;
};
