/** Repositories that rpmbuild, createrepo_c and dpkg make, and the real clients that read them. */
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Host } from '../../scripts/src/lab/host';
import { saved } from './certificates';
import { paste } from './lab';
import { scratch } from './shell';

const run = (script: string, cwd: string) => execFileSync('sh', ['-ec', script], { cwd, stdio: 'pipe' });

/** Each package installs /opt/NAME, whose first line is its version. For apt it is laid out as Uyuni's channel "debs". */
export class Repository {
  readonly folder = scratch();

  constructor(readonly format: 'rpm' | 'deb') {}

  /** It takes effect with the next `add`. */
  remove(name: string) {
    run(`rm getPackage/${name}*`, this.folder);
  }

  add(name: string, version: string, size = 50_000) {
    const [work, packages] = [scratch(), join(this.folder, 'getPackage')];
    for (const folder of [packages, join(work, 'root/opt')]) mkdirSync(folder, { recursive: true });
    writeFileSync(
      join(work, 'root/opt', name),
      Buffer.concat([Buffer.from(`${version}\n`), randomBytes(size)]),
    );
    if (this.format === 'rpm') {
      const head = `Name: ${name}\nVersion: ${version}\nRelease: 1\nSummary: Test\nLicense: MIT\nBuildArch: noarch\nAutoReqProv: no`;
      writeFileSync(
        join(work, 'spec'),
        `${head}\n%description\nTest\n%install\ncp -r ${work}/root/opt %buildroot/\n%files\n/opt/${name}\n`,
      );
      run(
        `rpmbuild -bb -D '_topdir ${work}' -D '_binary_payload w0.gzdio' spec; cp RPMS/noarch/* ${packages}`,
        work,
      );
      run('createrepo_c .', this.folder);
      return this;
    }
    mkdirSync(join(work, 'root/DEBIAN'));
    const control = `Package: ${name}\nVersion: ${version}\nArchitecture: all\nMaintainer: Test <lab@lab.test>\nDescription: Test\n`;
    writeFileSync(join(work, 'root/DEBIAN/control'), control);
    run(`dpkg-deb -Znone -b root ${packages}`, work);
    run(
      'apt-ftparchive packages getPackage | sed "s|^Filename: |&debs/|" >Packages; xz -kf Packages; rm -f Release; apt-ftparchive release . >../R$$; mv ../R$$ Release',
      this.folder,
    );
    return this;
  }
}

/**
 * Each installs a package into a root of its own, with no cache from earlier calls, and sends the token in its
 * own form. The script ends by printing the version.
 */
const CLIENTS = {
  apt: (root, url, token, ca, name) => `
    mkdir -p ${root}/lists/partial ${root}/archives/partial ${root}/dpkg ${root}/none && touch ${root}/dpkg/status
    echo 'deb [trusted=yes] ${dirname(url)} ${basename(url)}/' >${root}/sources.list
    echo 'machine ${new URL(url).host}/rhn/manager/download login ${token}' >${root}/auth.conf
    cat >${root}/apt.conf <<END
Dir::Etc { SourceList "${root}/sources.list"; SourceParts "${root}/none"; Parts "${root}/none"; netrc "${root}/auth.conf"; };
Dir::State { lists "${root}/lists"; status "${root}/dpkg/status"; };
Dir::Cache "${root}"; Acquire::https::CaInfo "${ca}"; Acquire::Retries 0; APT::Sandbox::User root;
DPkg::Options { "--instdir=${root}"; "--admindir=${root}/dpkg"; };
END
    export APT_CONFIG=${root}/apt.conf
    apt-get -q update --error-on=any >&2 && apt-get -qy install ${name} >&2`,
  dnf: (root, url, token, ca, name) => `
    mkdir -p ${root}/etc/yum.repos.d ${root}/plugins
    printf '[test]\\nname=test\\nbaseurl=${url}\\ngpgcheck=0\\nsslcacert=${ca}\\n' >${root}/etc/yum.repos.d/test.repo
    cat >${root}/plugins/token.py <<END
import dnf
class Token(dnf.Plugin):
    name = 'token'
    def config(self):
        for repo in self.base.repos.values(): repo.set_http_headers(['X-Mgr-Auth: ${token}'])
END
    dnf -y --installroot ${root} --releasever 1 --setopt pluginpath=${root}/plugins --setopt retries=1 install ${name} >&2`,
  zypper: (root, url, token, ca, name) => `
    mkdir -p ${root}/ca && cp ${ca} ${root}/ca/ca.pem && openssl rehash ${root}/ca
    zypper -n --root ${root} addrepo -G '${url}?${token}&ssl_capath=${root}/ca' test >&2
    zypper -n --root ${root} install ${name} >&2`,
};

export function install(host: Host, client: string, { url, token, ca, name }) {
  const root = scratch();
  return paste(
    host,
    `set -e\n{ ${CLIENTS[client](root, url, token, saved(ca), name)}\n} </dev/null\nhead -n 1 ${root}/opt/${name}`,
  );
}
