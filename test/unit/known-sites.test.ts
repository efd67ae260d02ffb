import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { newPrivateKey, publicKeyOf } from '../../adapters/pki/keys';
import { MasterKey } from '../../adapters/pki/sealing';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { Fleet } from '../../adapters/store/fleet';
import { KEYS_PER_PAGE } from '../../adapters/store/watched-store';
import { settings } from '../../model/settings';
import { joinedNode } from '../../scripts/src/bench/site-records';
import { certify } from '../../services/certificates/issuing';
import { summariesOf } from '../../services/fleet/summaries';
import { KnownSites } from '../../services/sites/known-sites';
import { removeScratch, scratch } from '../support/shell';

const incarnation = '0123456789abcdef';

let fleet: Fleet, known: KnownSites, certificate: string, other: string;

const node = (name: string, differences = {}) => ({
  kind: 'node',
  name,
  incarnation,
  certificate,
  ...differences,
});
const catchUp = () => Promise.all([summariesOf(fleet).nodes(), summariesOf(fleet).identities()]);

beforeAll(async () => {
  const folder = scratch();
  fleet = await Fleet.open(new DirectoryStore(folder), new MasterKey(Buffer.alloc(32)), settings.parse({}));
  const key = publicKeyOf(await newPrivateKey());
  ({ certificate } = await certify(fleet, node('n'), key));
  ({ certificate: other } = await certify(fleet, node('n'), key));
  const record = joinedNode(node('n'), key);
  await fleet.nodes.put('n', record);
  await fleet.identities.node.begin(node('n'), certificate);
  for (let index = 0; index < KEYS_PER_PAGE; index++) {
    const name = `n${index}`;
    writeFileSync(join(folder, 'nodes', name), JSON.stringify({ ...record, name }));
    writeFileSync(
      join(folder, 'certificates/node', name),
      JSON.stringify({ format: 1, incarnation, pem: certificate }),
    );
  }
  known = new KnownSites(fleet);
  await catchUp();
}, 60_000);
afterAll(removeScratch);

test('a site of a large fleet is recognised by its kind, its incarnation and its certificate', () => {
  const claims = [{}, { kind: 'proxy' }, { incarnation: 'f'.repeat(16) }, { certificate: other }];
  expect(claims.map((claim) => known.recognises(node('n1', claim)))).toEqual([true, false, false, false]);
  expect(known.recognises(node('stranger'))).toBe(false);
});

test.each([
  ['gets another certificate', 'n2', (name) => fleet.identities.node.begin(node(name), other)],
  ['is deleted', 'n3', (name) => fleet.nodes.delete(name)],
])('it is not recognised from the moment that it %s', async (_, name, change) => {
  expect(known.recognises(node(name))).toBe(true);
  await change(name);
  expect(known.recognises(node(name))).toBe(false);
  await catchUp();
  expect(known.recognises(node(name))).toBe(false);
});
