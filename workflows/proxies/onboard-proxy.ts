import { PROXY_OPERATIONS } from '../../model/proxies/operations';
import { operation } from '../lib/operation';
import { onboard } from './steps/revisions';

/** Adds a proxy. With a node it ends once the proxy serves there, and without one when its tarball is ready. */
export const onboardProxy = operation(PROXY_OPERATIONS.onboardProxy, (request, run) => onboard(run, request));
