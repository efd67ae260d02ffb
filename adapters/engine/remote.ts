import { spawn } from 'node:child_process';
import { createPrivateKey, type X509Certificate } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { Agent } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Duplex, PassThrough } from 'node:stream';
import { BeachheadError } from '../../model/errors';
import { endpointOf } from '../../model/values/addresses';
import { readCertificates, splitPem } from '../pki/certificates';
import { EngineCalls } from './calls';
import { dockerClient } from './connect';
import { Engine } from './engine';

const FIELD = 'engineSecret';

/** Connects to `ssh://` or `tcp://`. `credentials` is the text of the stored secret, if one was named. */
export async function remoteEngine(address: string, credentials: string | undefined): Promise<Engine> {
  const url = new URL(address);
  return url.protocol === 'ssh:' ? overSsh(url, credentials) : overTls(url, credentials ?? '');
}

function overTls(url: URL, bundle: string): Engine {
  const certificates = readCertificates(FIELD, bundle);
  const [key] = splitPem(bundle, /PRIVATE KEY$/).blocks;
  const own = certificates.find((each) => key !== undefined && belongTogether(each, key));
  const ca = certificates.filter((each) => each !== own).join('');
  if (!own || ca === '') {
    throw invalid("must hold the engine's CA, a client certificate and its unencrypted key, all in PEM form");
  }
  return new Engine(
    new EngineCalls(
      dockerClient({ protocol: 'https', ...endpointOf(url, 2376), ca, cert: String(own), key }),
      url.href,
    ),
  );
}

function belongTogether(certificate: X509Certificate, key: string): boolean {
  try {
    return certificate.checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}

/** Uses the system's `ssh`, as the docker CLI does, so that its configuration and host keys apply. */
async function overSsh(url: URL, credentials: string | undefined): Promise<Engine> {
  const options = [
    'BatchMode=yes',
    'StrictHostKeyChecking=yes',
    'ConnectTimeout=15',
    'ServerAliveInterval=10',
  ];
  if (url.username) options.push(`User=${url.username}`);
  if (url.port) options.push(`Port=${url.port}`);

  let folder: string | undefined;
  if (credentials !== undefined) {
    const { blocks, rest: knownHosts } = splitPem(credentials, /PRIVATE KEY$/);
    if (blocks.length !== 1 || knownHosts.trim() === '') {
      throw invalid("must hold an unencrypted SSH private key and the host's lines from known_hosts");
    }
    folder = await mkdtemp(join(tmpdir(), 'beachhead-ssh-'));
    await writeFile(join(folder, 'key'), blocks, { mode: 0o600 });
    await writeFile(join(folder, 'known_hosts'), knownHosts);
    options.push(
      'IdentitiesOnly=yes',
      `IdentityFile="${folder}/key"`,
      `UserKnownHostsFile="${folder}/known_hosts"`,
    );
  }

  const words = [...options.flatMap((option) => ['-o', option]), '--', endpointOf(url).host];
  const agent = new SshAgent(words);
  return new Engine(
    new EngineCalls(dockerClient({ host: 'engine', port: 80, agent }), url.href),
    async () => {
      agent.destroy();
      if (folder !== undefined) await rm(folder, { recursive: true, force: true });
    },
  );
}

/** Carries each HTTP connection through the standard streams of one `ssh`. */
class SshAgent extends Agent {
  constructor(private readonly words: string[]) {
    super();
  }

  override createConnection(): Duplex {
    const ssh = spawn('ssh', [...this.words, 'docker', 'system', 'dial-stdio']);
    // The connection is not ended until ssh exits, so that a failure is reported with ssh's own error message and not
    // as "socket hang up".
    const sent = new PassThrough();
    const received = new PassThrough();
    sent.pipe(ssh.stdin).on('error', () => undefined);
    ssh.stdout.pipe(received, { end: false });
    const connection = Duplex.from({ writable: sent, readable: received }).once('close', () => ssh.kill());

    let stderr = '';
    ssh.stderr.setEncoding('utf8').on('data', (text: string) => (stderr = (stderr + text).slice(-500)));
    ssh.once('error', (error) => {
      connection.destroy(new BeachheadError('Misconfigured', `The server cannot run ssh: ${error.message}`));
    });
    ssh.once('close', (status) => {
      if (status === 0) received.end();
      else connection.destroy(sshFailure(stderr.trim().replace(/\s+/g, ' ')));
    });
    return connection;
  }
}

function sshFailure(stderr: string): BeachheadError {
  const permanent = /permission denied|host key|not found/i.test(stderr);
  return new BeachheadError(permanent ? 'EngineRefused' : 'Unavailable', `ssh failed: ${stderr}`);
}

function invalid(rule: string): BeachheadError {
  return new BeachheadError('InvalidInput', `${FIELD}: ${rule}`);
}
