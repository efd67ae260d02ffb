import { setTimeout } from 'node:timers/promises';
import { ensureImages } from '../../adapters/engine/image-build';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, inspect, Lab, n1, sh } from '../support/lab';
import { failThenRenew } from '../support/renewals';
import { scratch } from '../support/shell';

const FQDN = 'proxy.n1.lab.test';
const NEWER = 'localhost/beachhead-proxy:newer';

async function container() {
  const { Id, State, Config } = await inspect(n1, `beachhead-proxy-${FQDN}`);
  return { Id, startedAt: State.StartedAt, image: Config.Image };
}

async function withProxy(lab: Lab) {
  await lab.join(n1);
  await lab.json('proxy', 'add', FQDN, '--node', 'n1');
  await eventually(async () => expect((await lab.json('proxy', 'show', FQDN)).status.online).toBe(true));
}

async function waitingChange(lab: Lab, ...flags: string[]): Promise<string> {
  await sh(n1, 'docker stop beachhead-node');
  const { operation } = await lab.json('proxy', 'set', FQDN, ...flags, '--no-wait');
  await lab.reaches(operation.id, { note: expect.stringMatching(/^waiting for n1/) });
  return operation.id;
}

describeWithLab('a change of a label', () => {
  const lab = Lab.with(1);
  beforeAll(() => withProxy(lab));

  test('restarts nothing, though a newer image is pushed and the certificate renewed while it waits', async () => {
    const [{ tag, archive }, folder] = [(await ensureImages()).proxy, scratch()];
    await sh(
      hub,
      `set -e; docker load -i ${archive}; printf 'FROM ${tag}\\nENV NEWER=1\\n' | docker build -q -t ${NEWER} -
       docker save ${NEWER} >${folder}/image.tar; beachhead image push ${folder}/image.tar`,
    );
    const [before, { fingerprint: first }] = [await container(), await lab.recordOf(FQDN)];
    const change = await waitingChange(lab, '--label', 'a=b');
    await failThenRenew(lab, n1, FQDN);
    const { fingerprint, state } = await lab.certificateStatus('proxy', FQDN);
    expect([fingerprint === first, state]).toEqual([false, 'valid']);

    await sh(n1, 'docker start beachhead-node');
    expect((await lab.ended(change)).result).toMatchObject({ fingerprint, image: tag, labels: { a: 'b' } });
    expect(await container()).toEqual(before);

    expect(await lab.json('proxy', 'set', FQDN)).toMatchObject({ previousImage: tag, image: NEWER });
    expect((await container()).image).toBe(NEWER);
    await lab.serves(FQDN);
  });
});

describeWithLab('a change that waits for longer than a certificate lasts', () => {
  const lab = Lab.with(1, { certificates: { proxyLifetime: '1m', every: '2s' } });
  beforeAll(() => withProxy(lab));

  test('leaves clients served all along, and then ends well', async () => {
    const change = await waitingChange(lab, '--cname', 'alias.n1.lab.test');
    const allExpiredAt = Date.now() + 62_000;
    for (; Date.now() < allExpiredAt; await setTimeout(500)) await lab.serves(FQDN);

    await sh(n1, 'docker start beachhead-node');
    expect(await lab.ended(change)).toMatchObject({ state: 'done' });
    await lab.serves('alias.n1.lab.test');
  });
});
