/** A manifest is a blob like any other: gzipped JSON, named by its digest. That digest names the snapshot. */
import { gunzipSync, gzipSync } from 'node:zlib';
import { manifest, type Manifest } from '../../model/boot/tree';
import { attempt } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { parseDocument } from '../../model/values/parse';

export function packManifest(tree: Manifest): Buffer {
  return gzipSync(JSON.stringify(tree));
}

export function unpackManifest(blob: Buffer): Manifest {
  const document = attempt((): unknown =>
    JSON.parse(gunzipSync(blob, { maxOutputLength: MAX_BYTES.bootManifest }).toString()),
  );
  return parseDocument(manifest, document, 'the manifest of the boot files');
}
