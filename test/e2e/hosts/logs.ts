import { spawn } from 'node:child_process';
import type { Host } from '../../../scripts/src/lab/host';
import { eventually } from '../../support/conditions';
import { hub, inspect, sh, type Lab } from '../../support/lab';

/** For a host whose worker and proxy have been upgraded. `engine` is its engine's command. */
export async function checkLogs(lab: Lab, host: Host, engine: string) {
  const fqdn = `proxy.${host.fqdn}`;
  const container = `beachhead-proxy-${fqdn}`;
  const logOf = async (...flags: string[]) => (await lab.json('node', 'logs', host.name, ...flags)).log;
  const ask = (name: string) => sh(host, `curl -s -o /dev/null http://localhost/${name}`);
  const askedIn = (log: string) => log.match(/(?<=GET "\/)mark-\d/g);

  expect(await logOf('--tail', '10000')).toContain(`This host has joined as ${host.name}.`);

  await ask('mark-1');
  const { next } = await eventually(async () => {
    const answer = await lab.json('node', 'logs', host.name, '--proxy', fqdn);
    expect(askedIn(answer.log)).toEqual(['mark-1']);
    return answer;
  });
  const words = ['beachhead', 'node', 'logs', host.name, '--proxy', fqdn, '--since', next, '--follow'];
  const [program, ...rest] = hub.command(words);
  const follower = spawn(program, rest, { detached: true });
  let followed = '';
  follower.stdout.on('data', (chunk) => (followed += chunk));
  try {
    for (const name of ['mark-2', 'mark-3']) {
      await ask(name);
      await eventually(() => expect(followed).toContain(name));
    }
    const { Id } = await inspect(host, container);
    const [started] = (await sh(host, `${engine} logs ${container} 2>&1`)).match(/^\{.*"time".*\}$/m);
    await sh(host, `${engine} rm -f ${container}`);
    await eventually(async () => expect((await inspect(host, container)).Id).not.toBe(Id));
    await eventually(() => ask('mark-4'));
    await eventually(() => expect(followed).toContain('mark-4'));
    expect(askedIn(followed)).toEqual(['mark-2', 'mark-3', 'mark-4']);
    expect((await logOf('--proxy', fqdn, '--since', '1h')).split(started)).toHaveLength(2);
  } finally {
    process.kill(-follower.pid);
  }
}
