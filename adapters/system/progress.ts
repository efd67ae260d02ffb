/** Tells a person at the terminal what is being installed or built. */
export function say(message: string): void {
  process.stderr.write(`${message}\n`);
}
