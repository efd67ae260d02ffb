import { messageOf } from '../model/errors';

/** Runs a container's main function, and ends the process with it. */
export function runToExit(main: () => Promise<void>): void {
  main().then(
    () => process.exit(0),
    (error: unknown) => {
      process.stderr.write(`beachhead: ${messageOf(error)}\n`);
      process.exit(1);
    },
  );
}
