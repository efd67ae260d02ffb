import type { Action } from '../forms/action';
import { named } from '../kit/words';

/** Without a role, all the certificates that the name has. */
export function renew(holders: { name: string; role?: string }[]): Action {
  const unique = [
    ...new Map(holders.map(({ name, role }) => [`${name}/${role ?? ''}`, { name, role }])).values(),
  ];
  const names = [...new Set(unique.map(({ name }) => name))];
  return {
    id: 'renew',
    label: 'Renew',
    title: `Renew the certificates of ${named(names, 'system')}`,
    about: 'Beachhead does this by itself when they are due. Clients notice nothing.',
    names,
    requests: unique.map(({ name, role }) => ({
      route: 'POST /renewals',
      input: { name, role },
      words: ['cert', 'renew', name, ...(role === undefined ? [] : ['--role', role])],
      subject: role === undefined ? name : `${name} (${role})`,
    })),
  };
}

export const RENEW_DUE: Action = {
  id: 'renew-due',
  label: 'Renew all that are due',
  verb: 'Renew',
  title: 'Renew all certificates that are due',
  about: 'This runs the regular sweep now, and lists what it renewed.',
  requests: [{ route: 'POST /renewals', input: { wait: true }, words: ['cert', 'renew'] }],
};
