const project = (name, extras = {}) => ({
  displayName: name,
  testMatch: [`<rootDir>/test/${name}/**/*.test.ts`],
  modulePathIgnorePatterns: ['<rootDir>/dist'],
  transform: { '\\.[jt]s$': ['@swc/jest', { jsc: { target: 'es2022' } }] },
  // Node can require() an ES module, and jest cannot, so those packages alone are compiled.
  transformIgnorePatterns: [
    '/node_modules/(?!(.*/node_modules/)?(age-encryption|@noble|@scure|@exodus|p-map|pretty-ms|parse-ms)/)',
    '<rootDir>/dist/',
  ],
  ...extras,
});

const needingTools = { globalSetup: '<rootDir>/test/support/prepare.ts' };
const needingLab = { globalSetup: '<rootDir>/test/support/prepare-lab.ts' };

export default {
  projects: [
    project('unit'),
    project('integration', needingTools),
    ...['e2e', 'slow', 'faults'].map((name) => project(name, needingLab)),
  ],
  // A bound on hangs. No test passes or fails by how long it takes.
  testTimeout: 5 * 60_000,
  // A site abandons a Temporal worker whose connection hangs. That worker's threads would keep jest alive for ever.
  forceExit: true,
  // Every test of a thread is started at once, and waits for its turn.
  maxConcurrency: 100,
};
