import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Engine } from '../../adapters/engine/engine';
import { ROOT } from '../../adapters/system/installation';
import { isSafeToPull } from '../../model/fleet/images';

const DIGEST = `sha256:${'a'.repeat(64)}`;

test.each([
  [DIGEST, true],
  [`registry.example.com/beachhead-node:1@${DIGEST}`, true],
  ['127.0.0.1:0/beachhead-node:1', true],
  ['localhost/beachhead-node:1', false],
  ['127.0.0.1/beachhead-node:1', false],
  ['127.0.0.1:080/beachhead-node:1', false],
  ['beachhead-node:1', false],
  [`registry.example.com/${DIGEST}`, false],
])('whether a Swarm service may name %s: %s', (reference, safe) => {
  expect(isSafeToPull(reference)).toBe(safe);
});

test.each([
  ['localhost/beachhead-node:1', false],
  ['localhost/beachhead-proxy', false],
  ['registry.example.com/ops/beachhead-proxy:1', false],
  [`registry.example.com/ops/beachhead-proxy:1@${DIGEST}`, true],
  ['registry.example.com/exporter:1.4', true],
])('whether an engine is asked to pull %s: %s', async (reference, asked) => {
  const make = jest.fn(() => Promise.reject(new Error('not found')));
  await expect(new Engine({ make }).images.pull(reference)).rejects.toThrow(
    asked ? 'not found' : 'never pulled by tag',
  );
  expect(make).toHaveBeenCalledTimes(Number(asked));
});

test.each([
  ['infra/beachhead-proxy.service', /^ExecStart=\S+ run .*--pull never/m],
  ['infra/production/compose.yaml', /^x-server:.*\n( .*\n)* {2}pull_policy: never$/m],
])('%s forbids pulling', (file, rule) => {
  expect(readFileSync(join(ROOT, file), 'utf8')).toMatch(rule);
});
