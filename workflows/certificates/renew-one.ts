import { CERTIFICATE_OPERATIONS } from '../../model/certificates/operations';
import { operation } from '../lib/operation';
import { renew } from './steps/renewal';

/** Renews one certificate for a sweep. With `patient`, it waits up to a day for an offline site. */
export const renewOne = operation(CERTIFICATE_OPERATIONS.renewOne, async ({ patient, ...task }, run) => {
  return renew(run, task, patient ? 'background' : 'awaited');
});
