/** What a site needs of a Temporal worker. No type here is the SDK's, so the worker can be in another process. */
import type { GatewayRoute } from './client';

export interface GatewayTarget {
  address: string;
  route: GatewayRoute;
}

export interface WorkerPlan {
  target: GatewayTarget;
  taskQueue: string;
  /** The recorded names of the activities that it takes. */
  names: string[];
}

export interface WorkerUser {
  runStep: (name: string, inputs: unknown[], cancelled: AbortSignal) => Promise<unknown>;
  /** The worker's calls to the gateway are failing. */
  onTrouble: () => void;
}

export interface TaskWorker {
  /** Resolves after `stop`, and rejects if the worker fails. */
  ended: Promise<void>;
  /** Running steps carry on, and report over the new connection. */
  reconnect: (target: GatewayTarget) => Promise<void>;
  stop: () => void;
}

/** Resolves once the worker is connected. */
export type StartWorker = (plan: WorkerPlan, user: WorkerUser) => Promise<TaskWorker>;
