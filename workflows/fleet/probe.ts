import { FLEET_OPERATIONS } from '../../model/fleet/operations';
import { operation } from '../lib/operation';

/** Does nothing. If it completes, `doctor` knows that Temporal and a control worker work together. */
export const probe = operation(FLEET_OPERATIONS.probe, () => Promise.resolve());
