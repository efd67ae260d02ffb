import pino from 'pino';

export type Log = pino.Logger;

/** Logs JSON lines to standard error, which leaves standard output to results. */
export function createLog(
  level = 'info',
  destination: pino.DestinationStream = pino.destination({ fd: 2, sync: true }),
): Log {
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      // The Temporal SDK logs the task token of every activity that fails.
      redact: { paths: ['taskToken'], remove: true },
    },
    destination,
  );
}
