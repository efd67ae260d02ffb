import { X509Certificate } from 'node:crypto';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, inspect, Lab, n1, sh, thingsOn } from '../support/lab';

describeWithLab('an onboarding that is interrupted', () => {
  const lab = Lab.with(1);
  let nextPort = 7000;

  beforeAll(() => lab.join(n1));

  async function begin(name: string, prepare: (port: number) => Promise<unknown>) {
    const [fqdn, httpPort, httpsPort] = [`${name}.n1.lab.test`, nextPort++, nextPort++];
    await prepare(httpsPort);
    const { operation } = (await lab.http('POST', '/proxies', { fqdn, node: 'n1', httpPort, httpsPort }))
      .body;
    return { fqdn, port: httpsPort, id: operation.id };
  }

  async function finishesOnce({ fqdn, port, id }) {
    const { state, result } = await lab.ended(id);
    expect(state).toBe('done');
    const base = `beachhead-proxy-${fqdn}`;
    expect(await thingsOn(n1, fqdn)).toEqual([
      `container beachhead-holder-${fqdn}`,
      `container ${base}`,
      `volume ${base}_cache`,
      expect.stringContaining('_config-'),
      `volume ${base}_logs`,
    ]);

    const served = await sh(hub, `openssl s_client -connect ${fqdn}:${port} </dev/null 2>/dev/null`);
    expect(new X509Certificate(served).fingerprint256.replaceAll(':', '').toLowerCase()).toBe(
      result.fingerprint,
    );
    const payloads = (await lab.history(id)).events!.flatMap(
      (event) => event.activityTaskCompletedEventAttributes?.result?.payloads ?? [],
    );
    const issued = payloads.flatMap(
      ({ data }) => JSON.parse(String(Buffer.from(data ?? [])) || 'null')?.fingerprint ?? [],
    );
    expect(new Set(issued)).toEqual(new Set([result.fingerprint]));
    await lab.serves(fqdn, port);
  }

  test.each([
    ['server', () => sh(hub, 'kill -9 $(cat /run/server.service)')],
    ['temporal', () => sh(hub, 'kill -9 $(pgrep -P $(cat /run/server.service) temporal)')],
    ['worker', async () => sh(n1, `kill -9 ${(await inspect(n1, 'beachhead-node')).State.Pid}`)],
  ])('by SIGKILL to the %s finishes with one container and one certificate', async (victim, kill) => {
    // While the proof cannot get through, the workflow stays at its most delicate point: started, unproved.
    const blockProof = (action: string, port: number) =>
      sh(n1, `iptables ${action} INPUT -p tcp --dport ${port} -j REJECT`);
    const started = await begin(victim, (port) => blockProof('-A', port));
    const { Id } = await eventually(() => inspect(n1, `beachhead-proxy-${started.fqdn}`));
    expect(await lab.operation(started.id)).toMatchObject({ state: 'running' });

    await kill();
    await blockProof('-D', started.port);
    await finishesOnce(started);
    expect((await inspect(n1, `beachhead-proxy-${started.fqdn}`)).Id).toBe(Id);
    if (victim === 'worker') await lab.keepHistory('onboard-after-a-worker-crash', started.id);
  });

  test('by a cut link waits, says for whom, and finishes after `heal`', async () => {
    const started = await begin('cut', () => n1.cut());
    await lab.reaches(started.id, {
      state: 'running',
      note: expect.stringMatching(/^waiting for n1 since /),
    });
    expect(await lab.json('proxy', 'show', started.fqdn)).toMatchObject({ state: 'onboarding' });
    await n1.heal();
    await finishesOnce(started);
    await lab.keepHistory('onboard-after-waiting', started.id);
  });
});
