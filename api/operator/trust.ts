/** Routes for the fleet's CAs and its Uyuni server. */
import { z } from 'zod';
import { Authority } from '../../adapters/pki/authority';
import { describeCertificate, normaliseBundle } from '../../adapters/pki/certificates';
import { checkSigns, completeChain, pairUp } from '../../adapters/pki/chains';
import { readUserSupplied } from '../../adapters/pki/user-supplied';
import { Uyuni } from '../../adapters/uyuni/uyuni';
import { caName } from '../../model/certificates/requests';
import { describeSkipped } from '../../model/fleet/damage';
import { keyPassword, userSuppliedFile } from '../../model/proxies/record';
import { uyuniRequest } from '../../model/proxies/uyuni';
import { certificateView, uyuniView } from '../../model/views';
import { checkImport } from '../../services/certificates/serving';
import type { OperatorParts, Routes } from './routes';

const caImport = z.strictObject({
  certificate: userSuppliedFile,
  key: userSuppliedFile.optional(),
  ca: z.array(userSuppliedFile).max(10).default([]).describe('If it is an intermediate, those above it'),
  ...keyPassword,
});

export function trustRoutes(app: Routes, { fleet }: OperatorParts): void {
  app.get(
    '/authorities',
    {
      schema: {
        summary: 'Show the fleet and serving CAs, and during a rotation their other roots',
        response: { 200: z.array(certificateView) },
      },
    },
    async () => {
      const { fleet: fleetCa, serving, roots } = await fleet.authorities.read();
      const rotating = caName.options.flatMap((ca) =>
        roots[ca]
          .filter(({ status }) => status === 'next' || status === 'previous')
          .map(({ status, certificate }) => describeCertificate(`${ca}-${status}`, String(certificate))),
      );
      return [
        describeCertificate('fleet', fleetCa.certificate),
        describeCertificate('serving', serving.certificate),
        ...rotating,
      ];
    },
  );

  app.put(
    '/authorities/serving',
    {
      schema: {
        summary: "Make your own CA the one that signs proxies' certificates",
        body: caImport,
        response: { 200: certificateView.extend({ warnings: z.array(z.string()) }) },
      },
    },
    async ({ body }) => {
      const password = await fleet.secrets.passwordIn(body);
      const pair = pairUp([
        readUserSupplied('certificate', body.certificate, password),
        readUserSupplied('key', body.key, password),
        ...body.ca.map((each) => readUserSupplied('ca', each)),
      ]);
      checkSigns(pair.chain);
      const chain = completeChain(pair, [], Date.now()).join('');
      const { records, damaged } = await fleet.proxies.survey();
      await checkImport(new Authority(chain, pair.key), records);
      const { certificate } = await fleet.authorities.importServing(chain, pair.key);
      const behind = records.filter(
        ({ current }) =>
          current?.spec.tls === 'generated' &&
          !current.spec.ourCa &&
          fleet.authorities.rootOf(current) !== certificate,
      );
      const warnings = behind.map(
        ({ fqdn }) =>
          `${fqdn} keeps its certificate until the next sweep, or "beachhead cert renew ${fqdn}". Its clients must trust this CA by then.`,
      );
      return {
        ...describeCertificate('serving', certificate),
        warnings: [...warnings, ...describeSkipped(damaged, 'keeps its certificate')],
      };
    },
  );

  app.put(
    '/uyuni',
    {
      schema: {
        summary: 'Connect an Uyuni server, and make it the default parent',
        body: uyuniRequest,
        response: { 200: uyuniView },
      },
    },
    async ({ body }) => {
      const server = { ...body, ca: body.ca && normaliseBundle('ca', body.ca) };
      await new Uyuni(
        server,
        await fleet.secrets.reveal('passwordSecret', server.passwordSecret),
      ).checkLogin();
      await fleet.connectUyuni(server);
      const warnings = (await fleet.authorities.read()).signsAs(server.ca)
        ? []
        : [
            'Its clients trust only its own CA. Import that with "beachhead cert import-ca" before you add proxies.',
          ];
      return { url: server.url, user: server.user, warnings };
    },
  );
}
