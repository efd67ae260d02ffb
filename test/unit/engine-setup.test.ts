import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { clientSetupScript } from '../../model/proxies/client-setup';
import { outcomeOf, removeScratch, succeeded } from '../support/shell';
import { plant } from '../support/trees';

afterAll(removeScratch);

const MIRROR = 'https://proxy.test:8443';
const DAEMON = 'etc/docker/daemon.json';
const DROP_IN = 'etc/containers/registries.conf.d/beachhead-proxy.test.conf';
const CONFIG = 'etc/containerd/config.toml';
const TABLE = '[plugins."io.containerd.grpc.v1.cri".registry]';
const CONFIG_PATH = 'config_path = "/etc/containerd/certs.d"';

/** A client whose files are in a scratch folder. Its engines are stand-ins; test/slow/registry has the real ones. */
function client(files: object) {
  const programs = {
    systemctl: 'echo "systemctl $*"',
    dockerd: '',
    podman: '',
    containerd: '[ "$1" = config ] || cat "$2"',
  };
  const root = plant({
    ...files,
    ...Object.fromEntries(
      Object.entries(programs).map(([name, body]) => [`bin/${name}`, `#!/bin/sh\n${body}`]),
    ),
  });
  for (const name of Object.keys(programs)) chmodSync(join(root, 'bin', name), 0o755);
  return {
    async run(registries = ['docker.io', 'corp=https://r.test:5000/shop']) {
      const proxy = { fqdn: 'proxy.test', server: 'https://up.test', httpsPort: 8443, registries };
      const input = clientSetupScript(proxy, []).replace(
        /(?<!config_path[^/\n]*)\/etc\/|\/var\/backups\/|\/proc\//g,
        `${root}$&`,
      );
      const env = { PATH: `${root}/bin:${process.env.PATH}` };
      return succeeded(await outcomeOf(['sh'], { input, env })).replaceAll(root, '');
    },
    read: (path: string) =>
      existsSync(join(root, path)) ? readFileSync(join(root, path), 'utf8') : undefined,
  };
}

test.each([
  [undefined, {}],
  ['', {}],
  ['\n', {}],
  ['{\n}\n', {}],
  ['{"log-opts": {}}', { 'log-opts': {} }],
  ['\n{\n  "debug": true,\n  "features": {\n  }\n}\n', { debug: true, features: {} }],
])("Docker's daemon.json %j gets the mirror, once", async (text, others) => {
  const { run, read } = client(text === undefined ? {} : { [DAEMON]: text });
  expect(await run()).toContain('systemctl reload docker');
  expect(await run()).not.toMatch(/Wrote|Changed|Left|systemctl/);
  expect(JSON.parse(read(DAEMON))).toEqual({ ...others, 'registry-mirrors': [MIRROR] });
});

test.each([
  [undefined, `version = 2\n\n${TABLE}\n  ${CONFIG_PATH}\n`],
  ['version = 2\n[plugins]\n', `version = 2\n[plugins]\n\n${TABLE}\n  ${CONFIG_PATH}\n`],
  [
    `${TABLE}\n config_path = ""\n[other]\n config_path = ""\n`,
    `${TABLE}\n ${CONFIG_PATH}\n[other]\n config_path = ""\n`,
  ],
  ['disabled_plugins = ["cri"]\n', 'disabled_plugins = ["cri"]\n'],
])("containerd's config.toml %j is made to read certs.d if it serves Kubernetes", async (text, after) => {
  const { run, read } = client(text === undefined ? {} : { [CONFIG]: text });
  expect((await run()).includes('Restart containerd')).toBe(after !== text);
  expect(read(CONFIG)).toBe(after);
});

test.each([
  { [DAEMON]: '{ "registry-mirrors": ["https://other.test"] }' },
  { 'proc/7/cmdline': 'dockerd\0--registry-mirror=https://other.test\0', [DAEMON]: '{}' },
  { 'etc/containerd/certs.d/docker.io/hosts.toml': 'server = "https://other.test"\n' },
  { [CONFIG]: `version = 2\n${TABLE.replace(']', '.mirrors."docker.io"]')}\n` },
  { [CONFIG]: `version = 2\n${TABLE}\nconfig_path = "/srv/certs"\n` },
])("an engine's own settings %j are left, and named", async (files) => {
  const { run, read } = client(files);
  expect(await run()).toContain(`Left /${Object.keys(files).at(-1)} as it is`);
  for (const [path, text] of Object.entries(files)) expect(read(path)).toBe(text);
});

test("a registry's own certificates, and Docker's insecure registries, stay in force", async () => {
  const [ofContainerd, ofDocker] = ['containerd', 'docker'].map(
    (engine) => `etc/${engine}/certs.d/r.test:5000`,
  );
  const { run, read } = client({
    [`${ofContainerd}/ca.crt`]: '',
    [`${ofContainerd}/me.cert`]: '',
    [DAEMON]: '{ "insecure-registries": ["r.test:5000"] }',
  });
  await run();
  expect(
    read(`${ofContainerd}/hosts.toml`)
      .replace(/'[^']*r.test:5000/g, "'")
      .split('\n')
      .slice(1, 4),
  ).toEqual(["ca = ['/ca.crt']", "client = [['/me.cert', '/me.key']]", `[host."${MIRROR}"]`]);
  expect(read(`${ofDocker}/hosts.toml`)).toBeUndefined();
});

test('Podman gets a mirror for each prefix, but not for one that it blocks', async () => {
  const { run, read } = client({
    'etc/containers/registries.conf': "[[registry]]\nlocation = 'docker.io'\nblocked = true\n",
  });
  expect(await run()).toContain('Left docker.io as /etc/containers/registries.conf has it');
  expect(read(DROP_IN).split('\n').slice(2)).toEqual([
    '[[registry]]',
    'location = "r.test:5000/shop"',
    '[[registry.mirror]]',
    'location = "proxy.test:8443/corp/shop"',
    '',
  ]);
});

test('a registry that the proxy no longer mirrors is taken out of the files', async () => {
  const { run, read } = client({});
  const hosts = () =>
    ['docker.io', 'r.test:5000'].map((host) => read(`etc/containerd/certs.d/${host}/hosts.toml`));
  const mirrored = expect.stringContaining(`[host."${MIRROR}"]\n  capabilities = ["pull", "resolve"]`);
  await run();
  expect(hosts()).toEqual([mirrored, mirrored]);
  await run(['docker.io']);
  expect([hosts(), read(DROP_IN).includes('r.test')]).toEqual([[mirrored, undefined], false]);
});
