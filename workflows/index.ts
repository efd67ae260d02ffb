/** Every export is a workflow type. docs/workflows.md describes the public ones. */
export { catchUpBootFiles } from './boot-files';
export { cobblerSync } from './cobbler-sync';
export { importProxy } from './import-proxy';
export { collectLogs, inspectNode } from './inspect-node';
export { inspectProxy } from './inspect-proxy';
export { join } from './join';
export { lock } from './lib/lock';
export { onboardProxy } from './onboard-proxy';
export { purgeProxies } from './purge-proxies';
export { removeNode } from './remove-node';
export { removeProxy } from './remove-proxy';
export { renewCertificates } from './renew-certificates';
export { renewOne } from './renew-one';
export { restoreProxy } from './restore-proxy';
export { revokeCertificate } from './revoke-certificate';
export { rotateCa } from './rotate-ca';
export { updateProxy } from './update-proxy';
export { fillProxy, warmProxies } from './warm-proxies';
