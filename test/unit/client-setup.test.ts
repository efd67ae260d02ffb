import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { clientSetupScript } from '../../model/proxies/client-setup';
import { outcomeOf, removeScratch, succeeded } from '../support/shell';
import { plant } from '../support/trees';

afterAll(removeScratch);

const [PARENT, PROXY] = ['hub.example.com', 'proxy.shop.test'];
const DROP_IN = 'etc/salt/minion.d/uyuni.conf';

/** A client whose files are in a scratch folder. Its systemctl only says what it was asked. */
function client(files: object, settings = {}) {
  const root = plant({ ...files, 'bin/systemctl': '#!/bin/sh\necho "systemctl $*"' });
  chmodSync(join(root, 'bin/systemctl'), 0o755);
  const proxy = {
    fqdn: PROXY,
    server: `https://${PARENT}`,
    httpsPort: 443,
    salt: true,
    registries: [],
    ...settings,
  };
  const input = clientSetupScript(proxy, []).replace(/\/etc\/|\/var\/backups\//g, `${root}$&`);
  const env = { PATH: `${root}/bin:${process.env.PATH}`, LANG: 'C.UTF-8' };
  return {
    run: async () =>
      succeeded(await outcomeOf(['sh'], { input, env }))
        .replaceAll(root, '')
        .split('\n')
        .filter((line) => line !== '' && !line.startsWith('No repository')),
    read: (path = DROP_IN) => readFileSync(join(root, path), 'utf8'),
  };
}

// "@" is the parent where it must change, and "%" where it must stay.
const written = (form: string, master: string) => form.replaceAll('@', master).replaceAll('%', PARENT);

describe.each([
  ['LF', '\n'],
  ['CRLF', '\r\n'],
])("a minion's master, with %s", (_, end) => {
  test.each([
    'master: @',
    'master: @ # was %\n',
    '"master" :   \'@\'  \n',
    '\uFEFFmaster: "@"\n',
    '---\n# master: %\nid: till\nmaster: !!str @\n',
    'master: @:4506\n',
    'master:\n  @\n',
    'master: >-\n  @\n',
    'master:  # two\n  - other.test\n\n# - %\n  - "@" # ours\n  - %.au\nmysql.host: %\n',
    'master:\n- @\n- my%\nreturners:\n- %\n',
    'master: [@]\n',
    "master: [other.test,'@', x] # %\n",
    'master: [\n  other.test,\n@,\n]\nntp: [%]\n',
    'grains:\n  master: %\nmaster_port: 4506\nmaster: @\nmaster_tops: %\n',
  ])('is changed in %j', async (form) => {
    const [before, after] = [PARENT, PROXY].map((master) => written(form, master).replaceAll('\n', end));
    const { run, read } = client({ [DROP_IN]: before });
    expect(await run()).toEqual([`Changed /${DROP_IN}`, 'systemctl try-restart salt-minion']);
    expect(read()).toBe(after);
    expect(await run()).toEqual([]);
  });
});

test.each([
  [`https://${PARENT}`, 'HUB.example.com.', PROXY],
  ['https://master', 'master', PROXY],
  ['https://[fd00::1]', 'fd00::1', PROXY],
  ['https://[fd00::1]', '"[fd00::1]:4506"', `${PROXY}:4506`],
  ['https://[fd00::1]', '["fd00::1", "fd00::1:2"]', [PROXY, 'fd00::1:2']],
])('under %s, the master %s becomes %j', async (server, master, after) => {
  const { run, read } = client({ [DROP_IN]: `master: ${master}\n` }, { server });
  expect((await run()).join()).not.toContain('Left');
  expect(parse(read())).toEqual({ master: after });
});

test('every file of both kinds of minion is changed, and each minion is restarted once', async () => {
  const paths = [
    'etc/salt/minion',
    'etc/salt/minion.d/a b.conf',
    'etc/venv-salt-minion/minion.d/susemanager.conf',
  ];
  const others = { 'etc/salt/minion.d/id.conf': 'id: till\n' };
  const { run, read } = client({
    ...others,
    ...Object.fromEntries(paths.map((path) => [path, `master: ${PARENT}\n`])),
  });
  expect((await run()).filter((line) => !line.startsWith('Changed'))).toEqual([
    'systemctl try-restart salt-minion',
    'systemctl try-restart venv-salt-minion',
  ]);
  expect(paths.map((path) => read(path))).toEqual(paths.map(() => `master: ${PROXY}\n`));
});

test.each([
  ['{"master": "%"}', `/${DROP_IN} as it is: this script cannot change`],
  ['  id: till\n  master: %\n', `/${DROP_IN} as it is: this script cannot change`],
  ['master: &hub %\nmysql.host: *hub\n', `/${DROP_IN} as it is: this script cannot change`],
  ['mysql.host: &hub %\nmaster: *hub\n', `/${DROP_IN} as it is: this script cannot change`],
  ['master: %:4606\n', `/${DROP_IN} as it is: this script cannot change`],
  ['master: 192.0.2.1 # %\n', `/${DROP_IN} as it is: its master is not ${PARENT}`],
  [`master: [${PROXY}, %]\n`, `among the masters in /${DROP_IN}`],
  ['include: /srv/more.conf\n', `the files that /${DROP_IN} includes`],
  ['master: %\nmaster_port: 4606\n', '/etc/salt as it is: it uses other ports'],
  ['#master: %\n', '/etc/salt as it is: no file there sets a master'],
  ['master: %\n', 'does not carry Salt', { salt: false }],
])('%j is left, and the script says so', async (form, said, ...settings) => {
  const { run, read } = client({ [DROP_IN]: written(form, '') }, ...settings);
  expect(await run()).toEqual([expect.stringContaining(said)]);
  expect(read()).toBe(written(form, ''));
});

test('says nothing of Salt on a client without it, and changes a repository at the end of a CRLF line', async () => {
  const path = 'etc/yum.repos.d/os.repo';
  const { run, read } = client({ [path]: `[os]\r\nbaseurl=https://${PARENT}\r\n` });
  expect(await run()).toEqual([`Changed /${path}`]);
  expect(read(path)).toBe(`[os]\r\nbaseurl=https://${PROXY}\r\n`);
});
