/** Repositories in the layouts that distributions publish, made of real packages. */
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { scratch } from './shell';

export class Mirror {
  readonly folder = scratch();

  run(script: string) {
    return execFileSync('bash', ['-ec', script], { cwd: this.folder, stdio: 'pipe', encoding: 'utf8' });
  }

  write(path: string, content: string) {
    mkdirSync(dirname(join(this.folder, path)), { recursive: true });
    writeFileSync(join(this.folder, path), content);
  }

  read(path: string) {
    return readFileSync(join(this.folder, path));
  }

  /** `fields` are more lines of the control file. */
  deb(folder: string, name: string, version: string, architecture = 'all', fields = '') {
    const work = scratch();
    mkdirSync(join(work, 'DEBIAN'), { mode: 0o755 });
    writeFileSync(
      join(work, 'DEBIAN/control'),
      `Package: ${name}\nVersion: ${version}\nArchitecture: ${architecture}\nMaintainer: Test <lab@lab.test>\nDescription: Test\n${fields}\n`,
    );
    this.run(`mkdir -p ${folder}; dpkg-deb -Zgzip -b ${work} ${folder}`);
  }

  /** `fields` are more lines of the spec file. */
  rpm(folder: string, name: string, version: string, architecture = 'noarch', fields = '') {
    const work = scratch();
    writeFileSync(
      join(work, 'spec'),
      `Name: ${name}\nVersion: ${version}\nRelease: 1\nSummary: Test\nLicense: MIT\n${fields}\n%description\nTest\n%files\n`,
    );
    this.run(
      `rpmbuild -bb --target ${architecture} -D '_topdir ${work}' ${work}/spec; mkdir -p ${folder}; cp ${work}/RPMS/*/* ${folder}`,
    );
  }

  /** Writes a Release file that lists every file under `folder`. */
  release(folder: string, fields: string) {
    const files = this.run(
      `cd ${folder}; find * -type f ! -name '*Release*' ! -name '*.deb' ! -path '*by-hash*' |
       while read -r f; do echo " $(sha256sum <$f | cut -c-64) $(stat -c %s $f) $f"; done`,
    );
    this.write(`${folder}/Release`, `Date: ${new Date().toUTCString()}\n${fields}\nSHA256:\n${files}`);
    if (fields.includes('Acquire-By-Hash: yes'))
      this.run(`cd ${folder}; while read -r sum size f; do
        install -D $f $(dirname $f)/by-hash/SHA256/$sum; done < <(grep '^ ' Release)`);
  }
}

/** A key for signing indexes. */
export class SigningKey {
  private readonly home = scratch();
  readonly file = join(this.home, 'key.asc');
  /** The command, to which a test adds its options. */
  readonly gpg = `gpg --homedir ${this.home} --batch --yes --armor`;

  constructor() {
    this.run(
      `${this.gpg} --passphrase '' --quick-generate-key lab@lab.test rsa2048; ${this.gpg} --export >${this.file}`,
    );
  }

  close() {
    this.run(`gpgconf --homedir ${this.home} --kill gpg-agent`);
  }

  private run(script: string) {
    execFileSync('sh', ['-ec', script], { stdio: 'pipe' });
  }
}

/**
 * Each gives the start of a shell script, after which the client's name runs the real client in a root of its own, and
 * `installed` prints what is installed there.
 */
export const CLIENT_SETUP = {
  apt: (root: string, source: string, settings = '') => `
    mkdir -p ${root}/lists/partial ${root}/archives/partial ${root}/dpkg ${root}/none && touch ${root}/dpkg/status
    echo '${source}' >${root}/sources.list
    cat >${root}/apt.conf <<'END'
Dir::Etc { SourceList "${root}/sources.list"; SourceParts "${root}/none"; Parts "${root}/none"; };
Dir::State { lists "${root}/lists"; status "${root}/dpkg/status"; extended_states "${root}/states"; };
Dir::Cache "${root}"; Dir::Log "${root}"; APT::Architecture amd64; APT::Architectures { amd64; };
Acquire::Retries 0; APT::Sandbox::User root; APT::Update::Error-Mode any;
DPkg::Options { "--instdir=${root}"; "--admindir=${root}/dpkg"; "--log=${root}/log"; "--force-architecture"; };
${settings}
END
    apt() { LANG=C.UTF-8 APT_CONFIG=${root}/apt.conf apt-get -qy "$@" >&2 </dev/null; }
    installed() { dpkg-query --admindir=${root}/dpkg -Wf '\${Package} \${Version} \${Architecture}\\n'; }`,
  dnf: (root: string, url: string, settings = '') => `
    mkdir -p ${root}/etc/yum.repos.d
    printf '%s\\n' '[test]' 'baseurl=${url}' gpgcheck=0 skip_if_unavailable=0 ${settings} >${root}/etc/yum.repos.d/test.repo
    dnf() { command dnf -y --installroot ${root} --releasever 1 --forcearch x86_64 --setopt retries=1 \\
      --setopt module_platform_id=platform:el8 --setopt tsflags=justdb --setopt ignorearch=1 "$@" >&2 </dev/null; }
    ${rpmQuery(root)}`,
  zypper: (root: string, url: string, settings = '-G') => `
    printf '[main]\\narch=x86_64\\n' >${root}/zypp.conf
    zypper() { ZYPP_CONF=${root}/zypp.conf command zypper -n --gpg-auto-import-keys --root ${root} "$@" >&2 </dev/null; }
    zypper repos test || zypper addrepo ${settings} '${url}' test
    ${rpmQuery(root)}`,
};

function rpmQuery(root: string) {
  return `installed() {
    rpm --dbpath "$(dirname "$(find ${root} -name rpmdb.sqlite | head -n 1)")" -qa --qf '%{name} %{version} %{arch}\\n' |
    grep -v gpg-pubkey | sort; }`;
}
