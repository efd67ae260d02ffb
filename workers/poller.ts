/** The entry point of a node's or a proxy's Temporal worker, which runs only while the site is awake. */
import { serveAsWorkerProcess } from '../adapters/gateway/worker-process';
import { createLog } from '../adapters/system/log';
import { startSdkWorker } from '../adapters/temporal/site-worker';
import { installSiteRuntime } from '../adapters/temporal/worker-runtime';

installSiteRuntime(createLog());
// An exit would wait for the SDK's threads, and so for polls that stay open for a minute.
void serveAsWorkerProcess(startSdkWorker).then(() => process.kill(process.pid, 'SIGKILL'));
