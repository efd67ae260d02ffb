/** The entry point of the process that carries a node's tunnels. */
import { OtherProcess } from '../../adapters/system/calls-between-processes';
import { serveTunnel } from '../../node/access/tunnel';
import type { TunnelCalls } from '../../node/access/tunnel-process';

const handlers: TunnelCalls = { serve: serveTunnel };
new OtherProcess(process, handlers, "The node's worker");
process.once('disconnect', () => process.exit(0));
