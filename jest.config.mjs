const project = (name, extras = {}) => ({
  displayName: name,
  testMatch: [`<rootDir>/test/${name}/**/*.test.ts`],
  modulePathIgnorePatterns: ['<rootDir>/dist'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022' } }] },
  ...extras,
});

const needingTools = { globalSetup: '<rootDir>/test/support/prepare.ts' };

export default {
  projects: [
    project('unit'),
    ...['integration', 'e2e', 'slow', 'faults'].map((name) => project(name, needingTools)),
  ],
  // A bound on hangs. No test passes or fails by how long it takes.
  testTimeout: 5 * 60_000,
  // Every test of a thread is started at once, and waits for its turn.
  maxConcurrency: 100,
};
