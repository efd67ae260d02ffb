import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { VERSION } from '../../model/version';
import type { Host } from '../../scripts/src/lab/host';
import { keysInStore } from '../../scripts/src/lab/inspection';
import { eventually } from '../support/conditions';
import { type Lab, paste, sh, thingsOn } from '../support/lab';

const FILE = join(__dirname, 'undisturbed.json');

/** With UNDISTURBED=1 no fault is made, and the states are recorded for the other runs to match. */
export const UNDISTURBED = Boolean(process.env.UNDISTURBED);

/** How many of these there are depends on how often the test or a site has asked, or on the images' layers. */
const INCIDENTAL =
  /^(audit|contacts|events|health|revocation-lists|servers|image-archives|unused-images|boot\/blobs)\//;

const withoutIds = (text: string) =>
  text.replaceAll(`:${VERSION}`, ':').replace(/\d{8}-\d{6}-\w+|(?=[a-f]*\d)[\da-f-]{8,}/g, '#');
const linesOf = (rows, ...fields) =>
  rows
    .map((row) =>
      withoutIds(
        fields
          .map((field) => JSON.stringify(row[field]))
          .join(' ')
          .replaceAll('"', ''),
      ),
    )
    .sort();

async function stateOf(lab: Lab, hosts: Host[]) {
  const get = async (path) => (await lab.http('GET', path)).body;
  const onHost = async (host) =>
    [
      ...(await thingsOn(host)).filter((name) => !name.includes('beachhead-node.')),
      ...(await sh(host, "docker ps --format 'runs {{.Names}} on {{.Image}}'"))
        .split('\n')
        .filter((line) => !line.includes('beachhead-node.')),
      ...(
        await paste(
          host,
          "docker node ls --format 'lists {{.Hostname}} {{.Status}}'; docker config ls --format 'has {{.Name}}'; docker secret ls --format 'has {{.Name}}'",
        )
      ).stdout.split('\n'),
    ]
      .filter(Boolean)
      .map((line) => withoutIds(`${host.name} ${line}`));
  return {
    running: linesOf(await get('/operations?state=running'), 'type'),
    nodes: linesOf(await get('/nodes'), 'name', 'state', 'labels', 'image'),
    proxies: linesOf(await get('/proxies'), 'fqdn', 'state', 'node', 'tls', 'cnames', 'maxCacheMb'),
    clusters: (await get('/clusters')).flatMap((each) => [
      ...linesOf([each], 'name', 'state', 'generation'),
      ...linesOf(each.members, 'name', 'role', 'state', 'rootReplica'),
    ]),
    certificates: linesOf(await get('/certificates'), 'role', 'name', 'state', 'oldRoot', 'failure'),
    store: (await keysInStore())
      .filter((key) => !INCIDENTAL.test(key))
      .map(withoutIds)
      .sort(),
    hosts: (await Promise.all(hosts.map(onHost))).flat().sort(),
  };
}

export async function isAsUndisturbed(lab: Lab, hosts: Host[], stage: string) {
  const recorded = existsSync(FILE) ? JSON.parse(readFileSync(FILE, 'utf8')) : {};
  let last;
  await eventually(async () => {
    const before = last;
    last = await stateOf(lab, hosts);
    expect(last.running).toEqual([]);
    expect(last).toEqual(UNDISTURBED ? before : recorded[stage]);
  });
  if (UNDISTURBED) writeFileSync(FILE, `${JSON.stringify({ ...recorded, [stage]: last }, null, 2)}\n`);
}
