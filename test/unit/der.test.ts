import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import forge from 'node-forge';
import { elementAt, encode, encodeOid, oidOf, TAG } from '../../adapters/pki/der';
import { createCsr, newPrivateKey, publicKeyOf } from '../../adapters/pki/keys';

test('an object identifier is written as node-forge writes it, and is read back', () => {
  const arcs = fc.tuple(fc.nat(2), fc.nat(39), fc.array(fc.nat(2 ** 30)));
  fc.assert(
    fc.property(arcs, (parts) => {
      const oid = parts.flat().join('.');
      const element = elementAt(encodeOid(oid));
      expect(element.content.toString('binary')).toBe(forge.asn1.oidToDer(oid).getBytes());
      expect(oidOf(element)).toBe(oid);
    }),
  );
});

test.each([
  [0, '0400'],
  [127, '047f'],
  [128, '048180'],
  [256, '04820100'],
  [65_536, '0483010000'],
])('%i bytes get the header %s', (length, header) =>
  expect(encode(TAG.octets, Buffer.alloc(length)).toString('hex')).toBe(header + '00'.repeat(length)),
);

test('OpenSSL verifies a certificate request, and finds its name and key', async () => {
  const key = await newPrivateKey();
  const words = ['req', '-verify', '-noout', '-subject', '-pubkey', '-nameopt', 'RFC2253'];
  const said = String(
    execFileSync('sh', ['-c', 'openssl "$@" 2>&1', 'sh', ...words], { input: createCsr(key, 'site') }),
  );
  for (const part of ['verify OK', 'subject=CN=site', publicKeyOf(key)]) expect(said).toContain(part);
});
