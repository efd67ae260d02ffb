import { randomBytes } from 'node:crypto';
import { createReadStream, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { plainOf } from '../../adapters/formats/gzip';
import { Downloads } from '../../adapters/gateway/downloads';
import { sha256 } from '../../adapters/pki/digest';
import { createLog } from '../../adapters/system/log';
import { BeachheadError } from '../../model/errors';
import { LayerFetcher } from '../../node/containers/layer-fetcher';
import { imageArchive } from '../support/image-archives';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { NEVER } from '../support/site';
import { WorkingNode } from '../support/working-node';

const CODE = randomBytes(200_000);
const codeOf = (version: number) => Buffer.concat([CODE, Buffer.from(`version ${version}`)]);
const archiveOf = (version: number, code = codeOf(version)) =>
  imageArchive('proxy', `v${version}`, 'amd64', ['base', code]);

/** The engine is played by an archive here. test/e2e/real-hosts has real ones. */
describe('the layer of an image that has had seven versions', () => {
  let server: TestServer, node: WorkingNode, layer;
  const inStore = (digest: string) => join(server.data, 'store', 'image-archives', digest);

  /** Fetches the newest layer on a host that has this version, and gives the bytes that it downloaded. */
  async function fetchOn(version: number, { saved = archiveOf(version), onDownload = () => undefined } = {}) {
    const folder = scratch();
    const log = createLog('silent');
    const downloads = new Downloads(node.gateway, log);
    let bytes = 0;
    const fetcher = new LayerFetcher({
      images: { save: async (_, use) => use(createReadStream(await saved)) },
      held: [{ id: 'held', diffIds: ['base', codeOf(version)].map(sha256) }],
      download: async (blob) => {
        bytes += blob.size;
        onDownload();
        return downloads.imageBlob(blob, folder, NEVER);
      },
      folder,
      log,
    });
    const file = await fetcher.fetch(layer, sha256(codeOf(7)));
    expect(sha256(await plainOf(readFileSync(file), 1e6))).toBe(sha256(codeOf(7)));
    return bytes;
  }

  beforeAll(async () => {
    server = await new TestServer().start();
    node = await WorkingNode.join(server, 'n1');
    for (let version = 1; version <= 7; version++)
      await server.json('image', 'push', await archiveOf(version));
    const { index } = JSON.parse(server.file('store/images/proxy'));
    layer = JSON.parse(readFileSync(inStore(index.digest), 'utf8')).layers[1];
  });
  afterAll(async () => {
    await node.switchOff();
    await stopEverything();
  });

  test('is a small delta for a host that has one of the five before, and whole for an older one', async () => {
    for (const version of [6, 2]) expect(await fetchOn(version)).toBeLessThan(100);
    expect(await fetchOn(1)).toBe(layer.size);
  });

  test("is fetched whole if the engine's copy of the base is not what it was", async () => {
    expect(await fetchOn(6, { saved: archiveOf(6, CODE) })).toBeGreaterThan(layer.size);
  });

  test('is fetched whole if its delta is damaged in the store', async () => {
    const { digest, size } = layer.deltas[1];
    writeFileSync(inStore(digest), Buffer.alloc(size));
    expect(await fetchOn(5)).toBe(size + layer.size);
  });

  test('is not fetched whole because the link dropped', async () => {
    const onDownload = jest.fn(() => {
      throw new BeachheadError('Unavailable', 'The link is cut.');
    });
    await expect(fetchOn(6, { onDownload })).rejects.toThrow('The link is cut.');
    expect(onDownload).toHaveBeenCalledTimes(1);
  });
});
