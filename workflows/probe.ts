/** Does nothing. That it ends tells `doctor` that Temporal and a control worker work together. */
export function probe(): Promise<void> {
  return Promise.resolve();
}
