import { spawn } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { ROOT } from '../../adapters/system/installation';
import { freePort } from '../../adapters/system/ports';
import { prometheusProgram, promtoolProgram } from '../../scripts/src/tools';
import { saved } from '../support/certificates';
import { describeWithLab, eventually } from '../support/conditions';
import { adopt, stopEverything, TestServer } from '../support/server';
import { outcomeOf, scratch, succeeded } from '../support/shell';
import { BareProxy, REPORT } from '../support/site';

const FQDN = 'proxy.example.com';
const RULES = join(ROOT, 'infra/alerts.yaml');
const RULE_TESTS = join(ROOT, 'test/support/alerts.test.yaml');
const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');

const { rules } = parse(read('infra/alerts.yaml')).groups[0];
const { panels } = JSON.parse(read('infra/grafana-dashboard.json'));
const queries = panels.flatMap(({ targets }) =>
  targets.map(({ expr }) => expr.replaceAll('$job', 'beachhead')),
);

// Prometheus comes with the lab's programs.
describeWithLab('Prometheus', () => {
  let server: TestServer, address: string;
  const promtool = async (words: string[], input = '') =>
    outcomeOf([await promtoolProgram(), ...words], { input });
  const ask = async (path: string) => {
    const { data, error } = await (await fetch(`http://${address}/api/v1/${path}`)).json();
    if (error) throw new Error(error);
    return data;
  };
  const valuesOf = async (query: string) =>
    (await ask(`query?${new URLSearchParams({ query })}`)).result.map(({ value }) => Number(value[1]));

  beforeAll(async () => {
    server = await new TestServer({ parent: { server: 'up.example.com' } }).start();
    await server.json('proxy', 'add', FQDN);
    await (await BareProxy.enrol(await BareProxy.accessOf(server, FQDN))).post('/v1/proxy-check-in', REPORT);
    await server.createCluster('plant', 'swarm', 'n1', saved('{}'));
    const { operation } = await server.invite('failed');
    await server.json('operation', 'cancel', operation.id);
    await server.ended(operation.id);
    await server.json('server', 'backup', join(scratch(), 'backup'), '--unencrypted');

    // The manual's own configuration. One server under two names stands for two, which report the same.
    const folder = scratch();
    const configuration = parse(/```yaml\n(.*?)```/s.exec(read('docs/guides/monitoring.md'))![1]);
    const [job] = configuration.scrape_configs;
    const { token } = await server.json('token', 'create', 'prometheus', '--role', 'viewer');
    writeFileSync(join(folder, job.authorization.credentials_file), `${token}\n`);
    const targets = [new URL(server.apiUrl).host];
    Object.assign(job, {
      scheme: 'http',
      tls_config: undefined,
      scrape_interval: '1s',
      scrape_timeout: '1s',
      static_configs: ['a', 'b'].map((instance) => ({ targets, labels: { instance } })),
    });
    const global = { evaluation_interval: '1s' };
    writeFileSync(
      join(folder, 'prometheus.yml'),
      stringify({ ...configuration, global, rule_files: [RULES] }),
    );
    address = `127.0.0.1:${await freePort()}`;
    const flags = [
      '--config.file=prometheus.yml',
      '--storage.tsdb.path=data',
      `--web.listen-address=${address}`,
    ];
    adopt(spawn(await prometheusProgram(), flags, { cwd: folder, stdio: 'ignore' }));
  });
  afterAll(stopEverything);

  test("scrapes the server with a viewer's token, and keeps every sample", async () => {
    await eventually(async () => {
      const samples = (await server.metrics()).match(/^beachhead_/gm)!.length;
      expect(await valuesOf('count by (instance) ({__name__=~"beachhead_.+"})')).toEqual([samples, samples]);
    });
  });

  test("finds no fault with our metrics' names, types and help", async () => {
    const ours = (await server.metrics()).match(/^(# \w+ )?beachhead_.*\n/gm)!.join('');
    expect(await promtool(['check', 'metrics'], ours)).toEqual({ status: 0, stdout: '', stderr: '' });
  });

  test('has every metric that the dashboard and the alerts name', async () => {
    const text = await server.metrics();
    const named = [...queries, ...rules.map(({ expr }) => expr)].join().match(/\b(beachhead|process)_\w+/g)!;
    expect(named.filter((name) => !text.includes(`# TYPE ${name} `))).toEqual([]);
  });

  test("answers each of the dashboard's queries, and counts a site once however many servers report it", async () => {
    const valuesIn = (title) =>
      valuesOf(panels.find((each) => each.title === title).targets[0].expr.replaceAll('$job', 'beachhead'));
    // A scrape that times out leaves no values until the next.
    await eventually(async () => {
      const answers = await Promise.all(queries.map(valuesOf));
      // That metric needs a cluster with a quorum.
      expect(queries.filter((_, index) => answers[index].length === 0)).toEqual([
        expect.stringContaining('cluster_spare_managers'),
      ]);
      expect(await valuesIn('Servers that reach Temporal')).toEqual([2]);
      const { servedBytes, fetchedBytes } = REPORT.counters;
      expect(await valuesIn('Bytes saved')).toEqual([servedBytes - fetchedBytes]);
      const down = (await server.metrics()).match(/^beachhead_system_health.*health="down"/gm)!;
      expect(await valuesIn('Down')).toEqual([down.length]);
    });
  });

  test('raises an alert for the node whose join has failed, and none for a sound server', async () => {
    await eventually(async () =>
      expect((await ask('alerts')).alerts.map(({ labels }) => `${labels.alertname} ${labels.name}`)).toEqual([
        'BeachheadSiteDown failed',
      ]),
    );
  });

  test('passes the tests of the alert rules, which cover each of them', async () => {
    expect(succeeded(await promtool(['test', 'rules', RULE_TESTS]))).toContain('SUCCESS');
    const firing = parse(readFileSync(RULE_TESTS, 'utf8'))
      .tests.flatMap((each) => each.alert_rule_test)
      .filter((each) => each.exp_alerts.length > 0);
    expect(firing.map(({ alertname }) => alertname)).toEqual(rules.map(({ alert }) => alert));
  });
});
