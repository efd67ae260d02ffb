import { spawn } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse, stringify } from 'yaml';
import { unpackTarball } from '../../adapters/formats/archive';
import { ROOT } from '../../adapters/system/installation';
import { tryPort } from '../../adapters/system/ports';
import { findOnPath, runProgram } from '../../adapters/system/programs';
import { certificate, saved } from '../support/certificates';
import { eventually } from '../support/conditions';
import { adopt, beachhead, stopEverything, TestServer } from '../support/server';
import { outcomeOf, scratch, succeeded } from '../support/shell';
import { UyuniApi } from '../support/uyuni';
import { filesIn } from '../support/uyuni-clients';

const root = certificate('/CN=Uyuni CA');
const between = certificate('/CN=Between', { issuer: root });
const uyuni = new UyuniApi('uyuni.example.com');

let server: TestServer;

beforeAll(async () => {
  server = await new TestServer().start();
});
afterAll(stopEverything);

function write(path: string, content: string | Buffer) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content, { mode: 0o600 });
}

/** What `mgrpxy install` leaves on a host, below a scratch folder. From version 5.2.6 it uses Podman's secrets. */
async function install(name: string, { secrets = true } = {}) {
  const host = scratch();
  const folder = join(host, 'etc/uyuni/proxy');
  const env = { CONTAINERS_STORAGE_CONF: join(host, 'storage.conf') };
  write(
    env.CONTAINERS_STORAGE_CONF,
    `[storage]\ndriver="vfs"\ngraphroot="${host}/root"\nrunroot="${host}/run"\n`,
  );
  const podman = async (words: string[]) =>
    succeeded(await outcomeOf(['podman', ...words], { env: { ...process.env, ...env } }));

  const leaf = certificate(`/CN=${name}`, { issuer: between, names: [name] });
  const tls = [root.certificate, [between.certificate], leaf.certificate, leaf.key];
  const files = await unpackTarball(await uyuni.containerConfig(name, 'uyuni.example.com', 300, '', ...tls));
  const [config, { httpd }, ssh] = files.map(({ content }) => parse(String(content)));
  const mounts = [];
  const move = async (from: object, key: string, secret: string, target: string) => {
    await podman(['secret', 'create', secret, saved(from[key])]);
    mounts.push(`\t--secret ${secret},type=mount,target=${target} \\\n`);
    delete from[key];
  };
  const newSystemId = { id: httpd.system_id.replace('ID-', 'ID-9') };
  const systemId = secrets ? newSystemId.id : httpd.system_id;
  if (secrets) {
    await move(config, 'ca_crt', 'uyuni-ca', '/etc/pki/trust/anchors/RHN-ORG-TRUSTED-SSL-CERT');
    await move(httpd, 'server_crt', 'any-certificate', '/etc/apache2/ssl.crt/server.crt');
    await move(httpd, 'server_key', 'any-key', '/etc/apache2/ssl.key/server.key');
    await move(newSystemId, 'id', 'uyuni-proxy-systemid', '/etc/sysconfig/rhn/systemid');
  }
  for (const [file, document] of Object.entries({ config, httpd: { httpd }, ssh }))
    write(join(folder, `${file}.yaml`), stringify(document, { sortMapEntries: true }));
  write(
    join(host, 'etc/systemd/system/uyuni-proxy-httpd.service'),
    `[Service]\nExecStart=/bin/sh -c '/usr/bin/podman run \\\n\t-v ${folder}:/etc/uyuni:ro \\\n${mounts.join('')}` +
      "\t--name uyuni-proxy-httpd ${UYUNI_IMAGE}'\n",
  );
  return { name, host, folder, env, podman, leaf, systemId, ssh: ssh.ssh };
}

const importing = (words: string[], env = {}) =>
  beachhead(['proxy', 'import', ...words], { BEACHHEAD_DATA: server.data, ...env });

async function expectTakenOver({ name, leaf, systemId, ssh }) {
  const { file } = await server.json('proxy', 'config', name, '-o', saved(''));
  expect(await filesIn(readFileSync(file))).toMatchObject({
    config: { server: 'uyuni.example.com', max_cache_size_mb: 300, ca_crt: root.certificate },
    httpd: { system_id: systemId, server_crt: leaf.certificate + between.certificate, server_key: leaf.key },
    ssh,
    ours: { parent: { ca_crt: root.certificate } },
  });
}

async function expectRefusal(words: string[], env: object, cause: string) {
  const before = server.recordFiles();
  expect(await importing(words, env)).toMatchObject({ status: 2, stderr: expect.stringContaining(cause) });
  expect(server.recordFiles()).toEqual(before);
}

test("a folder is imported with Podman's secrets, which override its files and reach no history", async () => {
  const stock = await install('secrets.example.com');
  write(join(stock.folder, 'squid.conf'), Buffer.alloc(5_000_000));
  expect(await importing([`${stock.folder}/`], stock.env)).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('squid.conf is not taken over'),
  });
  await expectTakenOver(stock);
  expect(await server.allHistories()).not.toContain(stock.leaf.key.split('\n')[2]);
});

test('a folder that has its certificate in its files needs no Podman', async () => {
  const stock = await install('files.example.com', { secrets: false });
  succeeded(await importing([stock.folder], { CONTAINERS_STORAGE_CONF: '/nowhere' }));
  await expectTakenOver(stock);
});

describe('a proxy whose secrets are not at hand', () => {
  let stock;
  beforeAll(async () => {
    stock = await install('copied.example.com');
  });

  test('is refused as a copy of its folder, and as a tarball of that, unless plain HTTP is asked for', async () => {
    const copy = join(stock.host, 'etc/uyuni/copy');
    await runProgram(['cp', '-r', stock.folder, copy]);
    const tarball = saved('');
    await runProgram(['tar', '-czf', tarball, '-C', stock.host, 'etc/uyuni/proxy']);
    for (const source of [copy, tarball]) await expectRefusal([source], stock.env, 'as ssh://HOST');
    expect(JSON.parse(succeeded(await importing([copy, '--tls', 'none', '--json'])))).toMatchObject({
      tls: 'none',
    });
  });

  test('is refused with the name of the secret that is missing', async () => {
    await stock.podman(['secret', 'rm', 'any-key']);
    await expectRefusal([stock.folder], stock.env, 'Cannot read the Podman secret any-key');
  });
});

test('a tarball of a folder is read from that folder, and not from an old copy inside it', async () => {
  const [stock, old] = [
    await install('new.example.com', { secrets: false }),
    await install('old.example.com', { secrets: false }),
  ];
  await runProgram(['cp', '-r', old.folder, join(stock.folder, 'old')]);
  const tarball = saved('');
  await runProgram(['tar', '--sort=name', '-czf', tarball, '-C', dirname(stock.folder), 'proxy']);
  succeeded(await importing([tarball]));
  await expectTakenOver(stock);
});

test("Uyuni's tarball without a certificate is imported, with a warning", async () => {
  const tarball = saved(await uyuni.containerConfig('plain.example.com', 'uyuni.example.com', 300, ''));
  expect(await importing([tarball])).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('plain HTTP only. mgrpxy'),
  });
});

test('the script makes the tarball by itself, for a host that cannot be reached by SSH', async () => {
  const stock = await install('carried.example.com');
  const tarball = saved('');
  const command = [
    'sh',
    '-c',
    'sh "$0" "$1" >"$2"',
    join(ROOT, 'infra/mgrpxy-export.sh'),
    stock.folder,
    tarball,
  ];
  succeeded(await outcomeOf(command, { env: { ...process.env, ...stock.env } }));
  succeeded(await importing([tarball]));
  await expectTakenOver(stock);
});

describe('over SSH', () => {
  let stock;
  let port: number;
  let env: object;

  beforeAll(async () => {
    stock = await install('remote.example.com');
    port = await tryPort('127.0.0.1', 0);
    const keys = scratch();
    for (const key of ['host', 'client'])
      await runProgram(['ssh-keygen', '-q', '-t', 'ed25519', '-N', '', '-f', join(keys, key)]);
    const settings = [
      `ListenAddress 127.0.0.1:${port}`,
      `HostKey ${keys}/host`,
      `AuthorizedKeysFile ${keys}/client.pub`,
      'StrictModes no',
      'PidFile none',
      `SetEnv CONTAINERS_STORAGE_CONF=${stock.env.CONTAINERS_STORAGE_CONF}`,
      'ForceCommand echo "Welcome to the shop"; eval "$SSH_ORIGINAL_COMMAND"',
    ];
    mkdirSync('/run/sshd', { recursive: true });
    adopt(spawn(findOnPath('sshd'), ['-D', '-f', saved(settings.join('\n'))]));

    // ssh finds its user's configuration by the password file and not by HOME, so a wrapper names ours.
    const knownHosts = saved(`[127.0.0.1]:${port} ${readFileSync(join(keys, 'host.pub'))}`);
    const client = saved(
      `Host shop1\nHostName 127.0.0.1\nPort ${port}\nHost *\nIdentityFile ${keys}/client\n` +
        `UserKnownHostsFile ${knownHosts}\nBatchMode yes\nRequestTTY force\n`,
    );
    writeFileSync(join(keys, 'ssh'), `#!/bin/sh\nexec ${findOnPath('ssh')} -F ${client} "$@"\n`, {
      mode: 0o755,
    });
    env = { PATH: `${keys}:${process.env.PATH}` };
    await eventually(() => runProgram([join(keys, 'ssh'), '-T', 'shop1', 'true']));
  });

  test("one command takes the folder and the secrets, by the user's own SSH configuration or by an address", async () => {
    succeeded(await importing([`shop1:${stock.folder}`], env));
    await expectTakenOver(stock);
    const again = await importing([`ssh://127.0.0.1:${port}${stock.folder}`, '--json'], env);
    expect(JSON.parse(succeeded(again))).toMatchObject({ changed: false });
  });

  test("a folder's name stays text, and ssh's own error is shown", async () => {
    const odd = "/no such/$(echo x)'; true";
    await expectRefusal([`shop1:${odd}`], env, `There is no ${odd}/config.yaml`);
    await expectRefusal([`ssh://127.0.0.1:${await tryPort('127.0.0.1', 0)}`], env, 'Connection refused');
  });
});
