import fc from 'fast-check';

/** The same cases in every run. SEED tries others, and CASES more of them. */
fc.configureGlobal({ seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.CASES ?? 1000) });

/** Checks a property. One that returns false had nothing to say about that case, which must not be so of nearly all. */
export async function holds<Case>(cases: fc.Arbitrary<Case>, check: (each: Case) => unknown) {
  let telling = 0;
  await fc.assert(
    fc.asyncProperty(cases, async (each) => {
      if ((await check(each)) !== false) telling += 1;
    }),
  );
  expect(telling).toBeGreaterThanOrEqual(10);
}

export const oneOf = fc.constantFrom;
export const maybe = <Value>(value: fc.Arbitrary<Value>, freq = 3) =>
  fc.option(value, { nil: undefined, freq });
