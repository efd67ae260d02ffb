import { MasterKey } from '../../adapters/pki/sealing';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { Fleet } from '../../adapters/store/fleet';
import { settings } from '../../model/settings';
import { MINUTE } from '../../model/values/quantities';
import { CheckIns } from '../../services/nodes/check-ins';
import { removeScratch, scratch } from '../support/shell';

afterAll(removeScratch);
afterEach(() => jest.restoreAllMocks());

test("a slow store does not make a node's clock seem wrong", async () => {
  const store = new DirectoryStore(scratch());
  const fleet = await Fleet.open(store, new MasterKey(Buffer.alloc(32)), settings.parse({}));
  const time = Date.now();
  const clock = jest.spyOn(Date, 'now').mockReturnValue(time);
  jest.spyOn(store, 'versions').mockImplementation(async () => {
    clock.mockReturnValue(time + MINUTE);
    return new Map();
  });
  const node = { kind: 'node', name: 'n1', incarnation: '0123456789abcdef' };
  await new CheckIns(fleet).take(node, '192.0.2.1', { version: '1', time, proxies: [] });
  expect([Date.now() - time, (await fleet.contacts.get('n1')).clockOffset]).toEqual([MINUTE, 0]);
}, 60_000);
