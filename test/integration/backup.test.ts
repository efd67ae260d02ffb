import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../adapters/pki/digest';
import { CLI, ROOT } from '../../adapters/system/installation';
import { runProgram } from '../../adapters/system/programs';
import { shellQuote } from '../../model/values/text';
import { isolatedEnvironment } from '../../scripts/src/local-server';
import { describeWithLab } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';

const PASSPHRASE = 'grüne Äpfel im Hof';
// Made by "beachhead server backup" of release 1, from a throwaway fleet. Never remake it.
const OF_RELEASE_1 = join(ROOT, 'test/saved/release-1.backup');

afterAll(stopEverything);

const newPath = () => join(scratch(), 'file');
const fileWith = (content: string | Buffer) => {
  const path = newPath();
  writeFileSync(path, content);
  return path;
};

/** Runs a command on a real pseudo-terminal, and types one answer at each prompt. */
async function atTerminal(command: string[], answers: string[], env = process.env) {
  const child = spawn('script', ['-qec', command.map(shellQuote).join(' '), '/dev/null'], { env });
  let screen = '';
  let typed = 0;
  child.stdout.setEncoding('utf8').on('data', (text) => {
    screen += text;
    const prompts = screen.match(/(Type|Enter|Confirm) [^\n]*?passphrase/g)?.length ?? 0;
    if (typed < Math.min(prompts, answers.length)) child.stdin.write(answers[typed++]);
  });
  const [status] = await once(child, 'close');
  return { status, screen };
}

const cliAtTerminal = ({ data }: TestServer, words: string[], answers: string[]) =>
  atTerminal([process.execPath, CLI, ...words], answers, isolatedEnvironment(data));

test("release 1's backup restores with no key, and its fleet opens whole", async () => {
  const server = new TestServer();
  expect(await server.json('server', 'restore', OF_RELEASE_1)).toMatchObject({ encrypted: false });
  await server.start();
  const [proxy] = await server.json('proxy', 'list');
  expect(proxy).toMatchObject({ fqdn: 'proxy.shop1.example.com', cnames: ['alias.example.com'] });
  const tarball = newPath();
  await server.json('proxy', 'config', proxy.fqdn, '-o', tarball);
  expect(sha256(readFileSync(tarball))).toBe(proxy.tarballDigest);
  expect(await server.json('node', 'list')).toMatchObject([{ name: 'shop1' }]);
  expect(await server.json('cluster', 'list')).toMatchObject([{ name: 'shop' }]);
  await server.stop();
});

// The lab's preparation is what installs Debian's age.
describeWithLab('an encrypted backup', () => {
  const fleet = new TestServer();
  const passphraseFile = fileWith(`${PASSPHRASE}\n`);
  const identities = [newPath(), newPath(), newPath()];
  const toPassphrase = newPath();
  const toKeys = newPath();
  // It spans many of age's chunks, and is streamed into the store.
  const blob = randomBytes(3 * 2 ** 20);
  let recipients: string[];

  const manifestIn = async (archive: string) =>
    JSON.parse(await runProgram(['tar', '-xzOf', archive, 'manifest.json']));

  async function expectRestored(file: string, flags: string[], input = '') {
    const heir = new TestServer();
    expect(await heir.cli(['server', 'restore', file, ...flags], input)).toMatchObject({ status: 0 });
    expect(heir.file('master.key')).toBe(fleet.file('master.key'));
    expect(sha256(readFileSync(join(heir.data, 'store/large')))).toBe(sha256(blob));
    expect(existsSync(join(heir.data, 'store/sessions'))).toBe(false);
  }

  async function expectRefused(file: string, flags: string[], reason: RegExp) {
    const heir = new TestServer();
    const outcome = await heir.cli(['server', 'restore', file, ...flags]);
    expect(outcome).toMatchObject({ status: 2, stderr: expect.stringMatching(reason) });
    expect(readdirSync(heir.data)).toEqual(['settings.yaml']);
    return outcome;
  }

  beforeAll(async () => {
    await fleet.start();
    await fleet.stop();
    mkdirSync(join(fleet.data, 'store/sessions'));
    writeFileSync(join(fleet.data, 'store/sessions/one'), '{}');
    writeFileSync(join(fleet.data, 'store/large'), blob);
    for (const path of identities) await runProgram(['age-keygen', '-o', path]);
    recipients = await Promise.all(identities.map((path) => runProgram(['age-keygen', '-y', path])));
  });

  test('is refused with no key and no terminal, and the refusal names the choices', async () => {
    const folder = scratch();
    expect(await fleet.cli(['server', 'backup', join(folder, 'file')])).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/--passphrase-file.*--recipient.*--unencrypted/),
    });
    expect(readdirSync(folder)).toEqual([]);
    expect(existsSync(join(fleet.data, 'store/backups/last'))).toBe(false);
  });

  test('to a passphrase restores, and opens with age', async () => {
    expect(
      await fleet.json('server', 'backup', toPassphrase, '--passphrase-file', passphraseFile),
    ).toMatchObject({ encrypted: true, warnings: [] });
    await expectRestored(toPassphrase, ['--passphrase-file', '-'], `${PASSPHRASE}\r\n`);

    const opened = newPath();
    const age = await atTerminal(['age', '--decrypt', '-o', opened, toPassphrase], [`${PASSPHRASE}\r`]);
    expect(age).toMatchObject({ status: 0 });
    expect((await manifestIn(opened)).masterKey).toBe(fleet.file('master.key').trim());
  });

  test('to several recipients restores with the key of one, and opens with age and that of another', async () => {
    await fleet.json('server', 'backup', toKeys, '--recipient', recipients[0], '--recipient', recipients[1]);
    await expectRestored(toKeys, ['--identity', identities[0]]);

    const opened = newPath();
    await runProgram(['age', '--decrypt', '-i', identities[1], '-o', opened, toKeys]);
    expect((await manifestIn(opened)).masterKey).toBe(fleet.file('master.key').trim());
  });

  test('that age made from an unencrypted one restores', async () => {
    const plain = newPath();
    expect(await fleet.json('server', 'backup', plain, '--unencrypted')).toMatchObject({
      encrypted: false,
      warnings: [expect.stringMatching(/master key in the clear/)],
    });
    await expectRestored(plain, ['--unencrypted']);

    await runProgram(['age', '-r', recipients[0].trim(), '-o', `${plain}.key`, plain]);
    await expectRestored(`${plain}.key`, ['--identity', identities[0]]);
    await atTerminal(['age', '-p', '-o', `${plain}.pass`, plain], [`${PASSPHRASE}\r`, `${PASSPHRASE}\r`]);
    await expectRestored(`${plain}.pass`, ['--passphrase-file', passphraseFile]);
    await runProgram(['age', '-a', '-r', recipients[0].trim(), '-o', `${plain}.text`, plain]);
    await expectRefused(`${plain}.text`, ['--identity', identities[0]], /--armor/);
  });

  test('asks at a terminal, twice to write and once to read, and shows nothing that is typed', async () => {
    const file = newPath();
    const heir = new TestServer();
    const line = `${PASSPHRASE}\r`;
    for (const outcome of [
      await cliAtTerminal(fleet, ['server', 'backup', file], [line, line]),
      await cliAtTerminal(heir, ['server', 'restore', file], [line]),
    ])
      expect(outcome).toEqual({ status: 0, screen: expect.not.stringContaining('Hof') });
    expect(heir.file('master.key')).toBe(fleet.file('master.key'));
    await expectRestored(file, ['--passphrase-file', passphraseFile]);
  });

  test.each([
    ['two passphrases that differ', ['one\r', 'two\r'], /differ/],
    ['an empty passphrase', ['\r', '\r'], /empty/],
    ['Ctrl-C', ['\x03'], /Nothing was entered/],
    ['Ctrl-D', ['one\r', '\x04'], /Nothing was entered/],
  ])('is not written after %s', async (_, answers, reason) => {
    const file = newPath();
    expect(await cliAtTerminal(fleet, ['server', 'backup', file], answers)).toEqual({
      status: 2,
      screen: expect.stringMatching(reason),
    });
    expect(existsSync(file)).toBe(false);
  });

  test('is not written for options that conflict or a bad recipient, and a secret key is not echoed', async () => {
    const file = fileWith('the last backup');
    const secretKey = /AGE-SECRET.*/.exec(readFileSync(identities[0], 'utf8'))[0];
    for (const [flags, reason] of [
      [['--unencrypted', '--recipient', recipients[0]], /cannot be used with/],
      [['--unencrypted', '--passphrase-file', passphraseFile], /cannot be used with/],
      [['--recipient', recipients[0], '--passphrase-file', passphraseFile], /cannot be used with/],
      [['--recipient', recipients[0].slice(0, -3)], /not an age public key/],
      [['--recipient', ''], /not an age public key/],
      [['--recipient', secretKey], /not an age public key/],
      [['--passphrase-file', ''], /cannot read/],
      [['--passphrase-file', identities[0]], /several lines/],
    ] as const) {
      const { status, stderr } = await fleet.cli(['server', 'backup', file, ...flags]);
      expect([status, stderr]).toEqual([2, expect.stringMatching(reason)]);
      expect(stderr).not.toContain(secretKey.slice(16));
    }
    expect(readFileSync(file, 'utf8')).toBe('the last backup');
  });

  test('does not restore with a key that is missing, wrong or of the other kind', async () => {
    await expectRefused(toPassphrase, [], /Give --passphrase-file/);
    await expectRefused(toPassphrase, ['--identity', identities[0]], /encrypted to a passphrase/);
    await expectRefused(toPassphrase, ['--passphrase-file', fileWith('wrong')], /passphrase does not open/);
    await expectRefused(toKeys, ['--passphrase-file', passphraseFile], /--identity FILE/);
    await expectRefused(toKeys, ['--identity', identities[2]], /not encrypted to any key/);
    await expectRefused(newPath(), [], /Cannot read/);

    const cut = /AGE-SECRET.*/.exec(readFileSync(identities[0], 'utf8'))[0].slice(0, -1);
    const { stderr } = await expectRefused(toKeys, ['--identity', fileWith(cut)], /mistyped or cut short/);
    expect(stderr.toUpperCase()).not.toContain(cut.slice(16));
  });

  test('does not restore if it is cut short or changed anywhere', async () => {
    const whole = readFileSync(toKeys);
    const flipped = (at: number) => whole.map((byte, index) => (index === at ? byte ^ 1 : byte));
    for (const content of [
      whole.subarray(0, 40),
      whole.subarray(0, -1),
      flipped(2 ** 20),
      flipped(whole.length - 1),
      Buffer.concat([whole, Buffer.from('more')]),
    ])
      await expectRefused(
        fileWith(Buffer.from(content)),
        ['--identity', identities[0]],
        /not a whole backup/,
      );
  });

  test('says so when a key is given for a file that needs none', async () => {
    expect(
      await new TestServer().cli(['server', 'restore', OF_RELEASE_1, '--passphrase-file', passphraseFile]),
    ).toMatchObject({ status: 0, stderr: expect.stringMatching(/is not encrypted/) });
  });
});
