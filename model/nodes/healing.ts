/** How a node judges the containers that it keeps, and how it repairs them. Times are on a monotonic clock. */
import { formatDuration, MINUTE, SECOND } from '../values/quantities';
import type { ProxyCondition } from './observations';

export const LOOK_EVERY = 4 * SECOND;
export const PROBE_TIMEOUT = 5 * SECOND;
export const START_WITHIN = 45 * SECOND;
/** Above the pauses of a busy engine, and low enough that the server knows within 30 seconds. */
export const ENGINE_HANGS_AFTER = 14 * SECOND;

/** Two looks, so that a "docker restart", or an engine that is still starting its containers, is no fault. */
const DOWN_AFTER = 3 * SECOND;
/** At least two probes, since one may fail while the proxy's supervisor starts a service again. */
const SILENT_AFTER = 7 * SECOND;
/** A restart ends the downloads that nginx may still be sending, so it comes later than the report. */
const RESTART_AFTER = 28 * SECOND;
/** A certificate can be placed by hand at any time, and only the engine can show it to the worker. */
const COPY_EVERY = 30 * SECOND;
const CRASHES_OF_A_LOOP = 2;
const FIRST_DELAY = 10 * SECOND;
const LONGEST_DELAY = 5 * MINUTE;

/** "unknown" means that the engine has not said. */
export type ContainerState = 'running' | 'restarting' | 'paused' | 'stopped' | 'missing' | 'unknown';

export function containerStateOf(container: { state: string } | undefined): ContainerState {
  if (!container) return 'missing';
  const { state } = container;
  return state === 'running' || state === 'restarting' || state === 'paused' ? state : 'stopped';
}

/** The repairs that have been tried since a container last worked. */
export interface BackOff {
  attempts: number;
  notBefore: number;
}

export const NO_BACK_OFF: BackOff = { attempts: 0, notBefore: -Infinity };

export function backOff({ attempts }: BackOff, now: number): BackOff {
  return { attempts: attempts + 1, notBefore: now + Math.min(FIRST_DELAY * 2 ** attempts, LONGEST_DELAY) };
}

/** One look at a proxy. */
export interface Sample {
  /** When the probe was sent. */
  at: number;
  answered: boolean;
  container: ContainerState;
  /** How often the engine has started this container again after it ended. Asked only if it did not answer. */
  restartCount?: number;
  /** An operation or a repair is working on the proxy. */
  changing: boolean;
  /** A change has set the verified container aside, and has not removed it or put it back. */
  setAside: boolean;
}

export interface ProxyHistory extends BackOff {
  condition: ProxyCondition;
  silentSince?: number;
  /** Set from a start until the first answer. */
  startedAt?: number;
  restartCount?: number;
  /** How often it has ended during this silence. */
  crashes: number;
}

/** A worker cannot know how long a container has been silent, and after a boot both have only just started. */
export function firstHistory(now: number): ProxyHistory {
  return { ...NO_BACK_OFF, condition: 'starting', startedAt: now, crashes: 0 };
}

export function afterLook(before: ProxyHistory, sample: Sample, now: number): ProxyHistory {
  const { at, answered, container, changing, restartCount = before.restartCount } = sample;
  // If our container does not run, the answer came from another program that has its port.
  if (answered && (container === 'running' || container === 'unknown' || changing))
    return { ...NO_BACK_OFF, condition: 'serving', crashes: 0 };
  // An engine counts from zero again after a start by hand.
  const crashes = before.crashes + Math.max(0, (restartCount ?? 0) - (before.restartCount ?? Infinity));
  const history = { ...before, silentSince: before.silentSince ?? at, restartCount, crashes };
  return { ...history, condition: conditionOf(history, sample, now) };
}

function conditionOf(history: ProxyHistory, { container, changing }: Sample, now: number): ProxyCondition {
  const { condition, silentSince = now, crashes, attempts } = history;
  const silence = now - silentSince;
  if (changing) return condition === 'serving' && silence >= SILENT_AFTER ? 'starting' : condition;
  if (silence < DOWN_AFTER) return condition;
  if (container === 'missing') return 'missing';
  if (container === 'restarting' || crashes >= CRASHES_OF_A_LOOP) return 'crash-loop';
  if (container === 'stopped' || container === 'paused') return 'stopped';
  // After a repair that did not help, "starting" would hide a lasting fault behind each new attempt.
  if (isStarting(history, now) && attempts <= 1) return 'starting';
  return silence < SILENT_AFTER ? condition : 'not-serving';
}

function isStarting({ startedAt = -Infinity }: ProxyHistory, now: number): boolean {
  return now - startedAt < START_WITHIN;
}

export type RepairAction = 'start' | 'unpause' | 'restart' | 'recreate' | 'roll-back';

export interface RepairPlan {
  action: RepairAction;
  /** What to report once it is done. */
  message: string;
}

const DONE: Record<RepairAction, string> = {
  start: 'started it',
  unpause: 'resumed it',
  restart: 'restarted it',
  recreate: 'created it again',
  'roll-back': 'put back the one from before an interrupted change',
};

function plan(subject: string, fault: string, action: RepairAction): RepairPlan {
  return { action, message: `${subject} ${fault}, so the node ${DONE[action]}.` };
}

/** The gentlest repair comes first, since a new container has lost the old one's log. */
export function planProxyRepair(history: ProxyHistory, sample: Sample, now: number): RepairPlan | undefined {
  const { condition, attempts, notBefore, silentSince = now } = history;
  const { container, changing, setAside } = sample;
  const silence = now - silentSince;
  if (changing || container === 'unknown' || now < notBefore || silence < DOWN_AFTER) return undefined;
  const repair = (fault: string, gentlest: RepairAction): RepairPlan =>
    plan('The container', fault, setAside ? 'roll-back' : attempts === 0 ? gentlest : 'recreate');

  if (container === 'missing') return repair('was missing', 'recreate');
  if (container === 'paused') return repair('was paused', 'unpause');
  if (condition === 'crash-loop') return repair('kept stopping', 'recreate');
  if (container === 'stopped') return repair('was stopped', 'start');
  if (silence < RESTART_AFTER || isStarting(history, now)) return undefined;
  return repair(`had not answered for ${formatDuration(silence)}`, 'restart');
}

/** The container may be another now. If a change is rolled back, the old one must not pay for the new one's silence. */
export function afterChange(before: ProxyHistory, now: number): ProxyHistory {
  const silentSince = before.silentSince === undefined ? undefined : now;
  return { ...before, silentSince, restartCount: undefined, crashes: 0 };
}

/** "blocked" means that another program has one of the proxy's ports. */
export type RepairOutcome = 'done' | 'failed' | 'blocked';

export function afterRepair(before: ProxyHistory, outcome: RepairOutcome, now: number): ProxyHistory {
  // Trying a port costs nothing, so the proxy is back soon after the port is free, however long that takes.
  if (outcome === 'blocked') return { ...before, notBefore: now + FIRST_DELAY };
  const history = { ...before, ...backOff(before, now) };
  if (outcome === 'failed') return history;
  const condition =
    before.attempts === 0 && before.condition !== 'crash-loop' ? 'starting' : before.condition;
  return { ...history, condition, startedAt: now };
}

/** What else a look may lead to. "copy" takes the container as what should run, and also sees to its holder. */
export function planUpkeep(facts: {
  isKept: boolean;
  isHeld: boolean;
  answered: boolean;
  sinceLast: number;
}): 'copy' | 'hold' | undefined {
  const { isKept, isHeld, answered, sinceLast } = facts;
  if (sinceLast < (isKept && isHeld ? COPY_EVERY : FIRST_DELAY)) return undefined;
  // A container that does not answer may be what a failed change left, and must not replace the copy.
  if (answered || !isKept) return 'copy';
  return isHeld ? undefined : 'hold';
}

export interface RoleHistory extends BackOff {
  downSince?: number;
}

/** For a container of the node's cluster role. Only its state is known, and its engine restarts it after a crash. */
export function planRoleRepair(
  name: string,
  before: RoleHistory,
  container: ContainerState,
  now: number,
): { history: RoleHistory; repair?: RepairPlan } {
  if (container === 'running') return { history: NO_BACK_OFF };
  if (container === 'restarting' || container === 'unknown') return { history: before };
  const { downSince = now, notBefore, attempts } = before;
  if (now - downSince < DOWN_AFTER || now < notBefore) return { history: { ...before, downSince } };
  const gentlest = ({ missing: 'recreate', paused: 'unpause', stopped: 'start' } as const)[container];
  return {
    history: { downSince, ...backOff(before, now) },
    repair: plan(`The container ${name}`, `was ${container}`, attempts === 0 ? gentlest : 'recreate'),
  };
}
