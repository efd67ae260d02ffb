import { Client } from 'undici';
import { readinessOf } from '../../model/proxies/jobs';
import type { Fqdn } from '../../model/values/names';
import { describeWithLab } from '../support/conditions';
import { LocalCache } from '../support/local-cache';
import { CLIENT_SETUP, Mirror, SigningKey } from '../support/mirrors';
import { digest } from '../support/parent';
import { outcomeOf, removeScratch, scratch, succeeded } from '../support/shell';

const PAGE = '<!DOCTYPE html>\n<html><body>Not available</body></html>';
const SUITE = 'dists/stable';
const FIELDS = 'Suite: stable\nComponents: main\nArchitectures: amd64 arm64';

/** The indexes that appstream, command-not-found and apt-file add to `apt update`. */
const MORE_INDEXES = [
  '$(COMPONENT)/dep11/Components-$(NATIVE_ARCHITECTURE).yml',
  '$(COMPONENT)/dep11/icons-64x64@2.tar',
  '$(COMPONENT)/cnf/Commands-$(NATIVE_ARCHITECTURE)',
  '$(COMPONENT)/Contents-$(ARCHITECTURE)',
]
  .map(
    (key, n) =>
      `Acquire::IndexTargets::deb::more${n} { MetaKey "${key}"; ShortDescription "more"; Description "${key}"; };`,
  )
  .join('\n');

const shell = (script: string) => outcomeOf(['sh'], { input: `${script}\n` });

afterAll(removeScratch);

describeWithLab('after a warming, with the link cut', () => {
  let key: SigningKey;
  beforeAll(() => void (key = new SigningKey()));
  afterAll(() => key.close());
  const cache = LocalCache.forTests();
  const { parent } = cache;
  let mirror: Mirror;
  /** Each test has a folder of its own on the parent. */
  let top: string;
  let url: string;
  let tests = 0;

  beforeEach(() => {
    mirror = new Mirror();
    top = `/mirror${++tests}`;
    url = `http://127.0.0.1:${cache.port}${top}`;
  });

  /** Gives what `proxy warm` would report. */
  const ask = async (call: 'survey' | 'fill', order: object) => {
    const control = new Client('http://cache', { socketPath: cache.controlSocket });
    const { body } = await control.request({ method: 'POST', path: `/${call}`, body: JSON.stringify(order) });
    const { output, error } = JSON.parse(await body.text());
    await control.close();
    return error
      ? { state: error.code === 'Unavailable' ? 'retried' : 'failed', reason: error.message }
      : readinessOf('proxy.test' as Fqdn, output);
  };
  const publish = () => parent.putFolder(top, mirror.folder);
  const job = (repo: string, more = {}) => ({ repos: [top + repo], ...more });
  const warm = (repo = '', more = {}) => (publish(), ask('fill', job(repo, more)));
  const warmAndCut = async (repo = '', more = {}) => {
    const result = await warm(repo, more);
    expect([result.state, result.reason]).toEqual(['ready', undefined]);
    parent.outage = 'reset';
  };
  const run = async (setup: string, commands: string) => shell(`set -e\n${setup}\n${commands}\ninstalled`);
  const installed = async (setup: string, commands: string) =>
    succeeded(await run(setup, commands))
      .trim()
      .split('\n');
  const fetched = (ending: string) =>
    parent
      .asked(`${top}/`, 'GET')
      .flatMap(({ path, sent }) => (sent > 0 && path.endsWith(ending) ? [path.split('/').at(-1)] : []))
      .sort();

  describe('apt', () => {
    const apt = (rest: string, settings = '', options = 'trusted=yes') =>
      CLIENT_SETUP.apt(scratch(), `deb [${options}] ${url}${rest}`, settings);
    const listPool = (fields = FIELDS) => {
      mirror.run(`
        for a in amd64 arm64; do
          mkdir -p ${SUITE}/main/binary-$a
          apt-ftparchive --arch $a packages pool >${SUITE}/main/binary-$a/Packages
        done
        cd ${SUITE}/main; mkdir -p i18n dep11 cnf
        for f in i18n/Translation-{en,de,pt_BR} dep11/{Components-amd64.yml,icons-64x64@2.tar} cnf/Commands-amd64 Contents-{amd64,arm64}; do
          printf 'Package: a\\nDescription-md5: %032d\\nX-File: %s\\n' 0 $f >$f
        done
        for f in binary-*/Packages $(find i18n dep11 cnf Contents-* -type f ! -name '*.[gx]z' ! -path '*by-hash*'); do
          gzip -nkf $f; xz -kf $f
        done`);
      mirror.release(SUITE, fields);
    };

    test.each([
      ['InRelease and by-hash', 'Acquire-By-Hash: yes', '--clearsign -o InRelease'],
      ['Release.gpg', 'Label: test', '--detach-sign -o Release.gpg'],
    ])('gets every index of a suite with %s, however it is set', async (_, field, signing) => {
      mirror.deb('pool', 'a', '1', 'amd64');
      listPool(`${FIELDS}\n${field}`);
      // As on Debian's mirrors, the Release file lists uncompressed forms that are not there.
      mirror.run(
        `cd ${SUITE}; ${key.gpg} ${signing} Release; rm main/binary-*/Packages main/i18n/Translation-en`,
      );
      await warmAndCut(`/${SUITE}`);
      for (const settings of [
        '',
        `${MORE_INDEXES} Acquire::Languages { de; pt_BR; en; }; APT::Architectures { arm64; };`,
        'Acquire::CompressionTypes::Order { gz; };',
        'Acquire::By-Hash no;',
      ]) {
        const outcome = await run(
          apt(' stable main', settings, `signed-by=${key.file}`),
          'apt update; apt install a',
        );
        expect(succeeded(outcome)).toBe('a 1 amd64\n');
        expect(outcome.stderr).not.toMatch(/^Ign:.* stable\//m);
      }
    });

    test('an index crosses the link once, and a dry run states what is still to come', async () => {
      mirror.deb('pool', 'a', '1', 'amd64');
      mirror.deb('pool', 'a', '1', 'arm64');
      listPool(`${FIELDS}\nAcquire-By-Hash: yes`);
      publish();
      const order = job(`/${SUITE}`, { architectures: ['x86_64'] });
      const planned = await ask('survey', order);
      const before = parent.sent(`${top}/`);
      expect([planned.state, fetched('.deb')]).toEqual(['incomplete', []]);
      expect(await ask('fill', order)).toMatchObject({ state: 'ready' });
      expect(planned).toMatchObject({ missingBytes: parent.sent(`${top}/`) - before });
      expect(await ask('fill', order)).toMatchObject({ state: 'ready' });
      expect([fetched('.deb'), fetched('z')]).toEqual([['a_1_amd64.deb'], []]);
      expect(fetched('')).toEqual([...new Set(fetched(''))]);
    });

    test('upgrades from older lists, though the suite offers differences between them', async () => {
      const list = `${SUITE}/main/binary-amd64/Packages`;
      mirror.deb('pool', 'a', '1', 'amd64');
      listPool();
      publish();
      const client = apt(' stable main');
      expect(await installed(client, 'apt update; apt install a')).toEqual(['a 1 amd64']);

      const old = scratch();
      mirror.run(`cp ${list} ${old}`);
      mirror.deb('pool', 'a', '2', 'amd64');
      listPool();
      mirror.run(`mkdir ${list}.diff; cd ${list}.diff; diff --ed ${old}/Packages ../Packages >p || gzip -k p
        line() { echo " $(sha256sum <$1 | cut -c-64) $(stat -c %s $1) $2"; }
        { echo "SHA256-Current:$(line ../Packages)"; echo SHA256-History:; line ${old}/Packages p
          echo SHA256-Patches:; line p p; echo SHA256-Download:; line p.gz p.gz; } >Index`);
      mirror.release(SUITE, FIELDS);
      await warmAndCut(`/${SUITE}`);
      const outcome = await run(client, 'apt update; apt upgrade');
      expect([succeeded(outcome), outcome.stderr]).toEqual([
        'a 2 amd64\n',
        expect.stringContaining('Packages.diff/Index'),
      ]);
    });

    test('gets the highest epoch, and the older version that another package requires', async () => {
      mirror.deb('pool', 'a', '9', 'amd64');
      mirror.deb('pool', 'a', '1:2+b1', 'amd64', 'Depends: data');
      mirror.deb('pool', 'data', '1');
      for (const version of ['1', '2', '3']) mirror.deb('pool', 'lib', version, 'amd64');
      mirror.deb('pool', 'app', '1', 'amd64', 'Depends: lib (= 2)');
      listPool();
      await warmAndCut(`/${SUITE}`, { architectures: ['amd64'] });
      expect(await installed(apt(' stable main'), 'apt update; apt install a app lib=2')).toEqual([
        'a 1:2+b1 amd64',
        'app 1 amd64',
        'data 1 all',
        'lib 2 amd64',
      ]);
      expect(fetched('.deb')).toEqual([
        'a_2+b1_amd64.deb',
        'app_1_amd64.deb',
        'data_1_all.deb',
        'lib_2_amd64.deb',
        'lib_3_amd64.deb',
      ]);
    });

    test.each([
      ['its own folder', 'flat', './', '.', 'gzip'],
      ['the folder above', 'flat', 'amd64/', 'amd64', 'bzip2'],
      ['two folders up', 'flat', 'stable/amd64/', 'stable/amd64', 'xz'],
      ['a pool three folders up', 'flat', 'a/b/c/', 'pool', 'zstd --rm'],
      ['a folder called dists', 'dists/x', './', '.', 'lz4 -m --rm'],
    ])('reads a flat repository whose files are named from %s', async (_, root, folder, pool, compress) => {
      mirror.deb(`${root}/${pool}`, 'a', '1');
      mirror.run(
        `cd ${root}; mkdir -p ${folder}; apt-ftparchive packages ${pool} >${folder}Packages; ${compress} ${folder}Packages`,
      );
      const repo = `/${root}/${folder}`.replace(/(\/\.)?\/$/, '');
      for (const withRelease of [false, true]) {
        if (withRelease) {
          mirror.run(`cd ${root}; apt-ftparchive packages ${pool} >${folder}Packages`);
          mirror.release(`${root}/${folder}`, 'Label: test');
          mirror.run(`rm ${root}/${folder}Packages`);
        }
        parent.outage = undefined;
        await warmAndCut(repo);
        expect(await installed(apt(`/${root} ${folder}`), 'apt update; apt install a')).toEqual(['a 1 all']);
      }
    });

    test('gets a package whose Filename leads out of a flat repository', async () => {
      mirror.deb('pool', 'a', '1');
      mirror.run('mkdir flat; cd flat; apt-ftparchive packages ../pool >Packages');
      await warmAndCut('/flat');
      expect(await installed(apt('/flat ./'), 'apt update; apt install a')).toEqual(['a 1 all']);
    });

    test('gets the translations and the contents of a flat repository', async () => {
      mirror.deb('.', 'a', '1');
      mirror.run(`apt-ftparchive packages . >Packages; echo 'opt/a a' >Contents-amd64; gzip -k Contents-amd64
        printf 'Package: a\\nDescription-md5: %032d\\n' 0 | tee en >Translation-en`);
      mirror.release('.', 'Label: test');
      await warmAndCut();
      const contents =
        'Acquire::IndexTargets::deb::c { flatMetaKey "Contents-$(ARCHITECTURE)"; ShortDescription c; flatDescription Contents; };';
      const outcome = await run(apt(' ./', contents), 'apt update; apt install a');
      expect(succeeded(outcome)).toBe('a 1 all\n');
      expect(outcome.stderr).toMatch(/Get:.* Translation-en.*Get:.* Contents/s);
    });

    test('reads a separate list of the packages for "all"', async () => {
      mirror.deb('pool', 'a', '1', 'amd64', 'Depends: data');
      mirror.deb('common', 'data', '1');
      mirror.run(
        `mkdir -p ${SUITE}/main/binary-all; apt-ftparchive packages common >${SUITE}/main/binary-all/Packages`,
      );
      listPool(`${FIELDS} all`);
      await warmAndCut(`/${SUITE}`, { architectures: ['amd64'] });
      expect(await installed(apt(' stable main'), 'apt update; apt install a')).toEqual([
        'a 1 amd64',
        'data 1 all',
      ]);
    });

    test('gets a flat repository from a server that answers every missing file with a page', async () => {
      mirror.deb('.', 'a', '1');
      mirror.run('apt-ftparchive packages . | gzip >Packages.gz');
      const missing = [
        'repodata/repomd.xml',
        'InRelease',
        'Release',
        'Release.gpg',
        'Packages.xz',
        'Packages.zst',
      ];
      for (const name of missing) parent.put(`${top}/${name}`, PAGE);
      await warmAndCut();
      expect(await installed(apt(' ./'), 'apt update; apt install a')).toEqual(['a 1 all']);
    });

    test('needs only those indexes that the mirror has, also where a missing file gets 401 or 403', async () => {
      mirror.deb('pool', 'a', '1', 'amd64');
      listPool();
      mirror.run(`cd ${SUITE}/main; rm -rf binary-arm64 dep11 i18n/Translation-de* */*.xz`);
      for (const name of ['InRelease', 'main/binary-amd64/Packages.xz'])
        parent.put(`${top}/${SUITE}/${name}`, '', { apiKey: 'none' });
      for (const name of ['Release.gpg', 'main/i18n/Translation-en.xz'])
        parent.put(`${top}/${SUITE}/${name}`, '', { login: 'no:one' });
      await warmAndCut(`/${SUITE}`);
      expect(await installed(apt(' stable main'), 'apt update; apt install a')).toEqual(['a 1 amd64']);
    });

    test.each([
      ['lacks Translation-en', `rm ${SUITE}/main/i18n/Translation-en*`, 'The parent lacks'],
      [
        'has a list that Release does not describe',
        `cd ${SUITE}/main/binary-amd64; echo >>Packages; xz -kf Packages; gzip -kf Packages`,
        'checksum',
      ],
      [
        'has expired',
        `sed -i '1s/.*/Date: Mon, 01 Jan 2024 00:00:00 UTC\\nValid-Until: Mon, 08 Jan 2024 00:00:00 UTC/' ${SUITE}/Release`,
        'expired on',
      ],
    ])('fails on a mirror that %s, and so the warming is not ready', async (_, damage, reason) => {
      mirror.deb('pool', 'a', '1', 'amd64');
      listPool();
      mirror.run(damage);
      expect(await warm(`/${SUITE}`)).toMatchObject({
        state: 'failed',
        reason: expect.stringContaining(reason),
      });
      expect(await run(apt(' stable main'), 'apt update')).toMatchObject({ status: 100 });
    });

    test('gets metadata that the parent sends with Content-Encoding: x-gzip', async () => {
      mirror.deb('pool', 'a', '1', 'amd64');
      listPool();
      mirror.run(`find ${SUITE} -name '*.xz' -delete`);
      markAsEncoded();
      await warmAndCut(`/${SUITE}`);
      expect(await installed(apt(' stable main'), 'apt update; apt install a')).toEqual(['a 1 amd64']);
    });
  });

  /** As Apache does with `AddEncoding x-gzip .gz`. */
  function markAsEncoded() {
    publish();
    for (const [path, file] of parent.files)
      if (path.startsWith(`${top}/`) && path.endsWith('.gz')) file.headers = { 'content-encoding': 'x-gzip' };
  }

  describe('dnf and zypper', () => {
    const dnf = (rest = '', settings?: string) => CLIENT_SETUP.dnf(scratch(), url + rest, settings);
    const zypper = (rest = '', settings?: string) => CLIENT_SETUP.zypper(scratch(), url + rest, settings);
    const bothInstall = async (names: string, expected: string[]) => {
      expect(await installed(dnf(), `dnf install ${names}`)).toEqual(expected);
      expect(await installed(zypper(), `zypper install ${names}`)).toEqual(expected);
    };
    const addMetadata = (type: string, name: string, content: string) => {
      mirror.write(name, content);
      mirror.run(`modifyrepo_c --mdtype ${type} ${name} repodata; rm ${name}`);
    };

    test('get every kind of metadata, with signatures and keys', async () => {
      mirror.rpm('Packages', 'a', '1');
      mirror.write(
        'comps.xml',
        '<comps><group><id>g</id><name>g</name><packagelist><packagereq type="mandatory">a</packagereq></packagelist></group></comps>',
      );
      const other = new SigningKey();
      const hint = 'gpg-pubkey-0123abcd-5847eb1f.asc';
      mirror.run(`cp ${other.file} ${hint}
        createrepo_c --zck --database -g comps.xml --content "${hint}?fpr=$(${other.gpg} -k --with-colons | grep -m1 ^fpr | cut -d: -f10)" .`);
      other.close();
      addMetadata('updateinfo', 'updateinfo.xml', '<updates/>');
      addMetadata('prestodelta', 'prestodelta.xml', '<prestodelta/>');
      addMetadata('appdata', 'appdata.xml', '<components/>');
      mirror.run(`${key.gpg} --detach-sign repodata/repomd.xml; cp ${key.file} repodata/repomd.xml.key`);
      await warmAndCut();

      const signed = `repo_gpgcheck=1 gpgkey=${url}/repodata/repomd.xml.key`;
      expect(await installed(dnf('', signed), 'dnf install @g')).toEqual(['a 1 noarch']);
      expect(await installed(zypper('', '--gpgcheck-allow-unsigned-package'), 'zypper install a')).toEqual([
        'a 1 noarch',
      ]);

      // Debian has no yum, and builds dnf and zypper without zchunk, so curl asks as they would.
      const files = [hint, ...mirror.run('ls repodata/*').trim().split('\n')];
      expect(files.join()).toMatch(/primary\.sqlite/);
      const sums = await shell(
        files.map((file) => `curl -sSf ${url}/${file} | sha256sum | cut -c-64`).join('\n'),
      );
      expect(succeeded(sums).trim().split('\n')).toEqual(files.map((file) => digest(mirror.read(file))));
      const zck = files.find((file) => file.endsWith('primary.xml.zck'));
      const ranges = succeeded(await shell(`curl -sSi -r 1-4,100-109 ${url}/${zck}`));
      expect(ranges).toMatch(/^HTTP\/1.1 206.*multipart\/byteranges.*bytes 1-4\/\d+\s+ZCK1.*bytes 100-109/s);
    });

    test('get the highest epoch, and the older versions that dependencies lead to', async () => {
      mirror.rpm('.', 'a', '9');
      mirror.rpm('.', 'a', '2', 'noarch', 'Epoch: 1');
      for (const version of ['1', '2', '3', '4']) mirror.rpm('.', 'lib', version, 'x86_64');
      mirror.rpm('.', 'app', '1', 'x86_64', 'Requires: lib = 2');
      mirror.rpm('.', 'old', '1', 'noarch', 'Provides: libold.so.1');
      mirror.rpm('.', 'old', '2', 'noarch', 'Provides: libold.so.2');
      mirror.rpm('.', 'rich', '1', 'x86_64', 'Requires: (lib >= 2 with lib < 4), libold.so.1');
      mirror.run('createrepo_c .');
      await warmAndCut();
      await bothInstall('a app', ['a 2 noarch', 'app 1 x86_64', 'lib 2 x86_64']);
      await bothInstall('rich', ['lib 3 x86_64', 'old 1 noarch', 'rich 1 x86_64']);
      expect(fetched('.rpm').filter((name) => /^(a-9|lib-1)/.test(name))).toEqual([]);
    });

    test('get the 32-bit library that a package for x86_64 requires, and no other', async () => {
      for (const architecture of ['x86_64', 'i686', 'aarch64'])
        for (const name of ['lib', 'unused']) mirror.rpm('.', name, '1', architecture);
      mirror.rpm('.', 'app', '1', 'x86_64', 'Requires: lib(x86-32)');
      mirror.run('createrepo_c .');
      await warmAndCut('', { architectures: ['x86_64'] });
      expect(await installed(dnf(), 'dnf install app')).toContain('lib 1 i686');
      expect(await installed(zypper(), 'zypper install app')).toContain('lib 1 i686');
      expect(fetched('.rpm')).toEqual([
        'app-1-1.x86_64.rpm',
        'lib-1-1.i686.rpm',
        'lib-1-1.x86_64.rpm',
        'unused-1-1.x86_64.rpm',
      ]);
    });

    test('dnf gets the newest of whichever module stream is enabled', async () => {
      const builds = [
        ['1.1', '1.1.0'],
        ['1.1', '1.1.5'],
        ['1.10', '1.10.0'],
        ['2', '2.0'],
      ];
      const documents = builds.map(([stream, version], n) => {
        mirror.rpm('.', 'node', version, 'noarch', `ModularityLabel: node:${stream}:${n + 1}:c0ffee`);
        return `---\ndocument: modulemd\nversion: 2\ndata:
  name: node\n  stream: "${stream}"\n  version: ${n + 1}\n  context: c0ffee\n  arch: x86_64\n  summary: s\n  description: d
  license: { module: [MIT] }\n  artifacts: { rpms: ["node-0:${version}-1.noarch"] }\n...\n`;
      });
      mirror.run('createrepo_c .');
      addMetadata('modules', 'modules.yaml', documents.join(''));
      await warmAndCut();
      for (const [stream, version] of builds.slice(1))
        expect(await installed(dnf(), `dnf module enable node:${stream}; dnf install node`)).toEqual([
          `node ${version} noarch`,
        ]);
      expect(fetched('.rpm')).toHaveLength(3);
    });

    test('get metadata that the parent sends with Content-Encoding: x-gzip', async () => {
      mirror.rpm('.', 'a', '1');
      mirror.run('createrepo_c .');
      markAsEncoded();
      await warmAndCut();
      await bothInstall('a', ['a 1 noarch']);
    });

    test('get a package from a folder beside the repository', async () => {
      mirror.rpm('pool', 'a', '1');
      mirror.run('mkdir os; createrepo_c --location-prefix ../pool -o os pool');
      await warmAndCut('/os');
      expect(await installed(dnf('/os'), 'dnf install a')).toEqual(['a 1 noarch']);
    });

    describe('with xml:base', () => {
      const publishWith = (base: string) => {
        mirror.rpm('pool', 'a', '1');
        mirror.run(`mkdir os; createrepo_c --baseurl ${base} -o os pool`);
      };

      test('that names the proxy, dnf gets the package from that folder', async () => {
        publishWith(`http://proxy.test${top}/pool`);
        await warmAndCut('/os');
        // The name is in no DNS, so dnf is told where to connect.
        expect(await installed(dnf('/os', `proxy=http://127.0.0.1:${cache.port}`), 'dnf install a')).toEqual([
          'a 1 noarch',
        ]);
      });

      test('that names the parent, the package is fetched, and the result says that dnf goes round the proxy', async () => {
        publishWith(`${cache.parentUrl}${top}/pool/`);
        mirror.run('cp pool/* os');
        expect(await warm('/os')).toMatchObject({
          state: 'ready',
          reason: expect.stringContaining('from the parent itself'),
        });
        parent.outage = 'reset';
        expect(await installed(zypper('/os'), 'zypper install a')).toEqual(['a 1 noarch']);
        succeeded(
          await shell(
            `curl -sSf ${url}/pool/a-1-1.noarch.rpm | cmp - ${mirror.folder}/pool/a-1-1.noarch.rpm`,
          ),
        );
        expect(fetched('.rpm')).toHaveLength(1);
      });

      test('that names another host, the warming is not ready', async () => {
        publishWith('http://other.test/pool');
        expect(await warm('/os')).toMatchObject({
          state: 'failed',
          reason: expect.stringContaining('which the proxy does not serve'),
        });
      });
    });

    test.each([
      ['another package', () => mirror.read('b-1-1.noarch.rpm'), 'does not have the size or the checksum'],
      ["a filter's page", () => PAGE, 'In place of the file'],
    ])(
      'a warming names a package for which the parent sends %s, and fetches the rest',
      async (_, content, reason) => {
        for (const name of ['a', 'b']) mirror.rpm('.', name, '1');
        mirror.run('createrepo_c .');
        publish();
        parent.put(`${top}/a-1-1.noarch.rpm`, content());
        expect(await ask('fill', job(''))).toMatchObject({
          state: 'failed',
          missingFiles: 1,
          reason: expect.stringMatching(`a-1-1.noarch.rpm.* ${reason}`),
        });
        parent.outage = 'reset';
        await bothInstall('b', ['b 1 noarch']);
      },
    );

    test('get the upgrade after a second warming, which fetches only what is new', async () => {
      for (const name of ['a', 'b']) mirror.rpm('.', name, '1');
      mirror.run('createrepo_c --simple-md-filenames .');
      await warmAndCut();
      const clients = [dnf(), zypper()];
      await installed(clients[0], 'dnf install a b');
      await installed(clients[1], 'zypper install a b');

      parent.outage = undefined;
      mirror.rpm('.', 'a', '2');
      mirror.run('createrepo_c --simple-md-filenames .');
      await warmAndCut();
      const upgraded = ['a 2 noarch', 'b 1 noarch'];
      expect(await installed(clients[0], 'dnf --refresh upgrade')).toEqual(upgraded);
      expect(await installed(clients[1], 'zypper refresh -f; zypper update')).toEqual(upgraded);
      expect(fetched('.rpm')).toEqual(['a-1-1.noarch.rpm', 'a-2-1.noarch.rpm', 'b-1-1.noarch.rpm']);
    });

    test('get a repository that needs a login', async () => {
      mirror.rpm('.', 'a', '1');
      mirror.run('createrepo_c .');
      publish();
      for (const [path, file] of parent.files) if (path.startsWith(`${top}/`)) file.login = 'ann:secret';
      await warmAndCut('', { token: 'ann:secret' });
      url = url.replace('//', '//ann:secret@');
      expect(await installed(dnf(), 'dnf install a')).toEqual(['a 1 noarch']);
      expect(await installed(zypper(), 'zypper install a')).toEqual(['a 1 noarch']);
    });
  });
});
