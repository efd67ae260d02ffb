import { Command, InvalidArgumentError } from 'commander';
import { spawnSync } from 'node:child_process';
import { constants } from 'node:os';
import { runToExit } from '../../../workers/entry';
import { Host, MAX_HOSTS } from './host';
import { KINDS, type Kind } from './systemd';

function hostNamed(name: string): Host {
  if (/^(hub|n[1-9]\d*)$/.test(name)) return new Host(name);
  throw new InvalidArgumentError('Hosts are named hub, n1, n2 and so on.');
}

/** Refuses the hub, and a host that the lab does not have. */
function siteNamed(name: string): Host {
  if (name === 'hub')
    throw new InvalidArgumentError('Name one of n1, n2 and so on. For a new hub, run "up" again.');
  const host = hostNamed(name);
  host.command([]);
  return host;
}

function hostCount(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= MAX_HOSTS) return Number(text);
  throw new InvalidArgumentError(`Give a whole number up to ${MAX_HOSTS}.`);
}

function withKind(text: string, earlier: Record<string, Kind> | undefined): Record<string, Kind> {
  const [, name, given] = /^(n[1-9]\d*)=(.*)$/.exec(text) ?? [];
  const kind = KINDS.find((each) => each === given);
  if (name === undefined || !kind)
    throw new InvalidArgumentError('Give a host and its kind, as in n1=podman or n2=docker.');
  return { ...earlier, [name]: kind };
}

const lab = new Command('scripts/lab')
  .description('Real hosts on one Linux machine')
  .enablePositionalOptions()
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2));

lab
  .command('up')
  .description('start the hub and hosts n1 to nN, not yet joined')
  .option('--hosts <n>', 'how many hosts', hostCount, 2)
  .option('--kubernetes', 'give them kubeadm, kubectl, the kubelet and containerd')
  .option(
    '--kind <host=kind>',
    'give a host Debian 13 with systemd, and podman or docker; may be repeated',
    withKind,
  )
  .action(
    async ({
      hosts,
      kubernetes,
      kind,
    }: {
      hosts: number;
      kubernetes?: boolean;
      kind?: Record<string, Kind>;
    }) => {
      const { describeLab, up } = await import('./index.js');
      console.log(describeLab(await up(hosts, { kubernetes, kinds: kind })));
    },
  );

lab
  .command('exec')
  .description('run a command on a host, passing standard input and the exit status')
  .argument('<host>', 'hub, n1, n2 and so on', hostNamed)
  .argument('<command...>')
  .passThroughOptions()
  .action((host: Host, words: string[]) => {
    const [program = '', ...rest] = host.command(words[0] === '--' ? words.slice(1) : words);
    const { status, signal } = spawnSync(program, rest, { stdio: 'inherit' });
    process.exit(status ?? (signal ? 128 + constants.signals[signal] : 1));
  });

lab
  .command('cut')
  .description('take hosts off the network; those that are cut together still reach each other')
  .argument('<hosts...>', 'n1, n2 and so on', (name: string, earlier: Host[] | undefined) => [
    ...(earlier ?? []),
    siteNamed(name),
  ])
  .action(([first, ...companions]: Host[]) => first?.cut(...companions));

const FAULTS = { heal: 'put a host back on the network', wipe: 'give a host an empty disk' } as const;
for (const fault of ['heal', 'wipe'] as const) {
  lab
    .command(fault)
    .description(FAULTS[fault])
    .argument('<host>', 'n1, n2 and so on', siteNamed)
    .action((host: Host) => host[fault]());
}

lab
  .command('reboot')
  .description("cut a host's power and start it again")
  .argument('<host>', 'hub, n1, n2 and so on', hostNamed)
  .action(async (host: Host) => {
    await host.reboot();
    if (host.name === 'hub') await (await import('./hub.js')).awaitServer();
  });

lab
  .command('down')
  .description('end the lab and delete all that it holds')
  .action(async () => {
    await (await import('./index.js')).down();
  });

runToExit(async () => {
  await lab.parseAsync();
});
