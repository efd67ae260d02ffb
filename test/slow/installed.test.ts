import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { cacheDirectory } from '../../adapters/system/files';
import { ROOT } from '../../adapters/system/installation';
import { PARENT_FOLDER } from '../../scripts/src/lab/hub';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, Lab, n1, n2, sh } from '../support/lab';
import { outcomeOf, scratch, succeeded } from '../support/shell';

const [install, serve, ...commands] = readFileSync(join(ROOT, 'README.md'), 'utf8')
  .split('## Run a fleet')[1]
  .match(/(?<=```sh\n)[^`]+/g)
  .flatMap((block) => block.trim().split('\n'));

// The lab's own server has no part in this. n2 is the README's server, and n1 its shop.
describeWithLab("the README's commands, from the package", () => {
  const [clone, prefix] = [scratch(), scratch()];
  Lab.with(2);

  const onMachine = async (script) =>
    succeeded(await outcomeOf(['sh', '-ec', script], { env: { ...process.env, npm_config_prefix: prefix } }));
  const typed = (line) => {
    const here = line
      .replace('hub.example.com', n2.fqdn)
      .replace('uyuni.example.com', `${hub.fqdn} --server-ca ${PARENT_FOLDER}/ca.crt`)
      .replace('shop1.example.com', n1.fqdn)
      // There is no terminal here to ask for the passphrase.
      .replace(
        /^beachhead server backup .*/,
        'echo open sesame please >passphrase; $& --passphrase-file passphrase',
      );
    return sh(
      n2,
      `cd; export PATH=${prefix}/bin:$PATH XDG_CACHE_HOME=${join(cacheDirectory(), '..')}; ${here}`,
    );
  };

  test('install it outside the checkout', async () => {
    await onMachine(
      `cd ${ROOT}; git ls-files --cached --others --exclude-standard | tar -c --ignore-failed-read -T - | tar -xC ${clone}`,
    );
    await onMachine(`cd ${clone}; ${install}; cd /; rm -r ${clone}`);
    // Left to choose, npm would take the newest of each dependency, which no test has run.
    const { packages } = JSON.parse(readFileSync(join(ROOT, 'package-lock.json'), 'utf8'));
    const installed = JSON.parse(await onMachine('npm query --global "#beachhead *"'));
    const locked = Object.entries(packages).map(
      ([path, { version }]) => `${path.split('node_modules/').at(-1)}@${version}`,
    );
    expect(installed.length).toBeGreaterThan(100);
    expect(
      installed.map(({ name, version }) => `${name}@${version}`).filter((each) => !locked.includes(each)),
    ).toEqual([]);
    // The lab reaches no package, so any image that is not in the cache is built out here.
    const build = `${prefix}/lib/node_modules/beachhead/dist/adapters/engine/image-build.js`;
    await onMachine(`node -e 'require("${build}").ensureImages()'`);
    expect(await typed('command -v beachhead')).toBe(`${prefix}/bin/beachhead`);
  }, 900_000);

  test('run its server, onboard a proxy that serves, and look after the fleet', async () => {
    await typed(`setsid -f ${serve} >server.log 2>&1`);
    await eventually(() => typed('grep "Beachhead is ready" server.log'));
    const outputs = [];
    for (const line of commands) {
      outputs.push(await typed(line));
      if (line.startsWith('beachhead node add')) await sh(n1, outputs.at(-1));
    }
    expect(outputs.join('\n')).toMatch(
      /shop1 is ready[^]*Nothing to change[^]*Nothing is behind[^]*backup +ok[^]*State: +healthy/,
    );
    const fetched = `beachhead cert root serving >ca.pem; curl -sS --cacert ca.pem https://proxy.${n1.fqdn}/debian/Packages http://127.0.0.1:7480`;
    expect(await typed(fetched)).toMatch(/Package: beachhead-hello[^]*<title>Beachhead/);
  });
});
