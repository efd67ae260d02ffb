import forge from 'node-forge';
import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createCsr, keyDigest, newPrivateKey } from '../../adapters/pki/keys';
import { formatToken } from '../../model/nodes/join-token';
import { CertificatesVolume } from '../../node/join/certificates-volume';
import { redeem } from '../../node/join/enrolment';
import { Joining } from '../../node/join/joining';
import { describeWithS3, eventually } from '../support/conditions';
import { withToken } from '../support/operator';
import { startTwoServers, stopEverything, type TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { BareNode, enrol, NEVER } from '../support/site';

const WRONG = 'x'.repeat(43);

describeWithS3('a join secret, with two servers on one Temporal and one bucket', () => {
  let first: TestServer, second: TestServer, root: string;

  beforeAll(async () => {
    [first, second] = await startTwoServers();
    root = (await first.json('cert', 'root', 'fleet')).pem;
  });
  afterAll(stopEverything);

  const through = (server: TestServer, token) => ({ ...token, gateways: server.local.info.gateway });

  test('pins the fleet CA', async () => {
    const { token } = await first.invite('pinned');
    expect(token.pin).toBe((await first.json('cert', 'fingerprint')).fleet);
    const otherPin = { ...token, pin: '0'.repeat(64) };
    await expect(redeem(otherPin, new CertificatesVolume(scratch()), NEVER)).rejects.toThrow(
      /does not have the fleet CA/,
    );
  });

  test('has one winner among twenty racing keys', async () => {
    const keys = await Promise.all(Array.from({ length: 20 }, () => newPrivateKey()));
    const { token } = await first.invite('race');
    const results = await Promise.allSettled(
      keys.map((key, i) => enrol(through(i % 2 ? first : second, token), root, key)),
    );

    const won = results.flatMap((result, i) =>
      result.status === 'fulfilled' ? { key: keys[i], ...result.value } : [],
    );
    expect(won).toHaveLength(1);
    expect(keyDigest(won[0].certificate)).toBe(keyDigest(won[0].key));
    const refusals = results.flatMap((result) => (result.status === 'rejected' ? result.reason.code : []));
    expect(refusals).toEqual(Array(19).fill('SecretUsed'));
  });

  test('can be retried by its first key on any server, and replayed by no other', async () => {
    const { token, operation } = await first.invite('replay');
    const key = await newPrivateKey();
    const reply = await enrol(token, root, key);
    expect(await enrol(through(second, token), root, key)).toEqual(reply);
    await expect(enrol(token, root)).rejects.toMatchObject({ code: 'SecretUsed' });
    await first.keepHistory('join-admitted', operation.id);
  });

  test('is no use once the join is over', async () => {
    const { token } = await first.invite('over');
    const node = await BareNode.join(first, 'over');
    await expect(enrol(token, root)).rejects.toMatchObject({ code: 'SecretUsed' });
    await node.connection.close();
  });

  test('is not spent by a wrong one, nor by a bad CSR', async () => {
    const { token, operation } = await first.invite('patient');
    await expect(enrol({ ...token, secret: WRONG }, root)).rejects.toMatchObject({ code: 'SecretInvalid' });
    await expect(enrol({ ...token, node: 'race' }, root)).rejects.toMatchObject({ code: 'SecretInvalid' });
    await expect(enrol(token, root, undefined, 'nonsense')).rejects.toThrow(
      'csr: must be a certificate request',
    );
    await expect(enrol(token, root, undefined, 'x'.repeat(9000))).rejects.toThrow(
      'csr: must be at most 8 KiB',
    );
    await expect(enrol(token, root, await newPrivateKey(1024))).rejects.toThrow(
      'csr: has a key of 1024 bits',
    );
    await expect(enrol(token, root, undefined, 'x'.repeat(70_000))).rejects.toMatchObject({
      code: 'TooLarge',
    });

    await expect(enrol(token, root)).resolves.toHaveProperty('certificate');
    const attempts = (await first.operation(operation.id)).steps.filter(({ label }) =>
      label.startsWith('Attempt'),
    );
    expect(attempts).toHaveLength(1);
  });

  test('gets a certificate that takes nothing but the key from the CSR', async () => {
    const { token } = await first.invite('modest');
    const key = forge.pki.privateKeyFromPem(await newPrivateKey());
    const csr = forge.pki.createCertificationRequest();
    csr.publicKey = forge.pki.setRsaPublicKey(key.n, key.e);
    csr.setSubject([{ name: 'commonName', value: 'race' }]);
    const extensions = [
      { name: 'basicConstraints', cA: true },
      { name: 'subjectAltName', altNames: [{ type: 2, value: 'hub.example.com' }] },
    ];
    csr.setAttributes([{ name: 'extensionRequest', extensions }]);
    csr.sign(key, forge.md.sha256.create());

    const { certificate } = await enrol(token, root, undefined, forge.pki.certificationRequestToPem(csr));
    expect(new X509Certificate(certificate)).toMatchObject({
      ca: false,
      subject: 'CN=modest',
      subjectAltName: expect.stringMatching(/^URI:beachhead:\/\/\w+\/node\/modest\/[\w-]+$/),
    });
  });

  test('expires, is followed by fresh ones, and in the end the join gives up until `node token`', async () => {
    const { token, operation } = await first.invite('late', '--ttl', '2s', '--attempts', '2');
    await first.reaches(operation.id, {
      label: 'Attempt 1 of 2: offer a secret for 2s',
      note: 'it expired unused',
    });
    await expect(enrol(token, root)).rejects.toMatchObject({ code: 'SecretExpired' });

    const waited = await first.cli(['node', 'wait', 'late']);
    expect(waited.status).toBe(1);
    expect(waited.stderr).toContain(
      'late did not join in 2 attempts; the last secret expired unused. Run "beachhead node token late"',
    );
    expect(await first.json('node', 'list')).toContainEqual(
      expect.objectContaining({ name: 'late', state: 'failed' }),
    );

    const timers = (await first.history(operation.id)).events!.filter(
      (event) => event.timerStartedEventAttributes,
    );
    expect(
      timers.map(({ userMetadata }) => JSON.parse(Buffer.from(userMetadata!.summary!.data!).toString())),
    ).toEqual([
      'Attempt 1 of 2: offer a secret for 2s',
      'Back off for 2s',
      'Attempt 2 of 2: offer a secret for 2s',
    ]);
    await first.keepHistory('join-gave-up', operation.id);

    await eventually(async () => {
      const again = withToken((await second.http('POST', '/nodes/late/token')).body);
      expect(again.operation.id).not.toBe(operation.id);
      await enrol(again.token, root);
    });
  });

  test('stays the same when asked for again, and is withdrawn by a join with other settings', async () => {
    const one = await first.invite('again');
    expect((await first.invite('Again')).joinCommand).toBe(one.joinCommand);
    expect((await first.json('node', 'token', 'again')).joinCommand).toBe(one.joinCommand);

    const two = await first.invite('again', '--ttl', '14 days');
    expect(Date.parse(two.expiresAt) - Date.parse(one.expiresAt)).toBeGreaterThan(13 * 86_400_000);
    expect(await first.ended(one.operation.id)).toMatchObject({ state: 'cancelled' });
    await expect(enrol(one.token, root)).rejects.toMatchObject({ code: 'SecretInvalid' });
    await expect(enrol(two.token, root)).resolves.toHaveProperty('certificate');
    await first.keepHistory('join-superseded', one.operation.id);
    await first.keepHistory('join-superseding', two.operation.id);
  });

  test('is skipped by a host whose certificate is valid', async () => {
    const node = await BareNode.join(first, 'veteran');
    const volume = new CertificatesVolume(scratch());
    await volume.saveIdentity(node.identity);
    const { token, operation, warnings } = await first.invite('veteran');
    expect(warnings.join()).toContain('veteran has joined already');

    expect(await redeem(token, volume, NEVER)).toBe(false);
    await node.complete(await node.take('clearLeftovers'), []);
    expect((await first.ended(operation.id)).steps).toContainEqual({
      label: expect.stringMatching(/^Skip the exchange/),
      state: 'done',
    });
    expect(await volume.readIdentity()).toEqual(node.identity);
    await expect(enrol(token, root)).rejects.toMatchObject({ code: 'SecretUsed' });
    await first.keepHistory('join-skipping-the-exchange', operation.id);
    await node.connection.close();
  });

  test('is revoked on every server when its node is removed', async () => {
    const node = await BareNode.join(second, 'leaver');
    const poll = node.poll().catch((error) => error);
    await first.json('node', 'remove', 'leaver');
    expect(await poll).toMatchObject({ code: 7, details: expect.stringContaining('no longer leaver') });
    await node.connection.close();
  });

  describe("in the worker's hands", () => {
    function startJoining() {
      const folder = scratch();
      const said: string[] = [];
      const note = (line: string) => said.push(line);
      const stop = new AbortController();
      const running = new Joining({
        volume: new CertificatesVolume(folder),
        log: { info: note, warn: note, error: note },
        timing: { timeout: 1000, pollInterval: 100 },
        isWorking: () => false,
        onNewIdentity: () => note('new identity'),
      }).run(stop.signal);
      onFinish.push(() => (stop.abort(), running.catch(() => undefined)));
      return {
        give: (text: string) => writeFileSync(join(folder, 'join-token'), text),
        has: (file: string) => existsSync(join(folder, file)),
        says: (words: string) =>
          eventually(() => expect(said).toContainEqual(expect.stringContaining(words))),
        reports: (status: object) =>
          eventually(() =>
            expect(JSON.parse(readFileSync(join(folder, 'join-status.json'), 'utf8'))).toMatchObject(status),
          ),
      };
    }
    const onFinish: (() => Promise<unknown>)[] = [];
    afterEach(() => Promise.all(onFinish.splice(0).map((finish) => finish())));

    test('a damaged token and a wrong one are discarded, and the right one then joins', async () => {
      const { token, tokenText } = await first.invite('third-time');
      const worker = startJoining();
      worker.give(tokenText.slice(0, -5));
      await worker.reports({ state: 'refused', message: expect.stringContaining('damaged') });
      worker.give(formatToken({ ...token, secret: WRONG }));
      await worker.reports({ state: 'refused', message: expect.stringContaining('not a current secret') });
      expect(worker.has('join-token')).toBe(false);

      worker.give(`\ufeff ${tokenText}\r\n`);
      await worker.reports({ state: 'joined' });
      expect(['identity.json', 'join-token', 'pending-key.pem'].map(worker.has)).toEqual([
        true,
        false,
        false,
      ]);
    });

    test('it waits at once for a secret, a timeout and an error from the server', async () => {
      const { tokenText, operation } = await first.invite('waiter', '--ttl', '1s', '--attempts', '20');
      await first.reaches(operation.id, { note: 'it expired unused' });
      const worker = startJoining();
      worker.give(tokenText);
      await worker.reports({ state: 'refused', code: 'SecretExpired' });
      await worker.says('No join secret has come in 1s');

      await first.json('operation', 'cancel', operation.id);
      await worker.says('The server has ended the join. It was cancelled.');

      worker.give((await first.invite('waiter')).tokenText);
      await worker.says('This host has joined as waiter.');
    });

    test('a wrong clock is named with its offset, and costs no secret', async () => {
      const { token } = await first.invite('drifter');
      const volume = new CertificatesVolume(scratch());
      const realNow = Date.now;
      const clock = jest
        .spyOn(Date, 'now')
        .mockImplementation(() => realNow() - 3 * 86_400_000 - 2.5 * 3_600_000 - 30_000);
      await expect(redeem(token, volume, NEVER)).rejects.toThrow(/clock is 3d2h30m\d+s behind the server's/);
      clock.mockRestore();
      expect(await redeem(token, volume, NEVER)).toBe(true);
    });
  });

  // Last, since it leaves this address limited for a minute.
  test("is not touched by a stranger's guesses, which are rate-limited", async () => {
    const { token, operation } = await first.invite('target');
    const before = (await first.history(operation.id)).events!.length;
    const csr = createCsr(await newPrivateKey(), 'target');
    const guess = () =>
      enrol({ ...through(second, token), secret: WRONG }, root, undefined, csr).catch(({ code }) => code);
    const answers = await Promise.all(Array.from({ length: 70 }, guess));

    expect(new Set(answers)).toEqual(new Set(['SecretInvalid', 'RateLimited']));
    expect((await first.history(operation.id)).events).toHaveLength(before);
    await expect(enrol(token, root)).resolves.toHaveProperty('certificate');
  });
});
