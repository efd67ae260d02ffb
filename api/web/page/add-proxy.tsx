import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { MAX_BYTES } from '../../../model/limits';
import { decodeLoosely } from '../../../model/values/decoding';
import { formatBytes } from '../../../model/values/text';
import type { Accepted, NodeView } from '../../../model/views';
import { addressOf, call, useAction, useLive } from './api';
import { Field, Form, Title, typed } from './parts';

const TLS = {
  generated: [
    'Generate a certificate',
    'Beachhead signs one, and renews it by itself. Clients must trust its serving CA.',
  ],
  own: [
    'Use my own certificate',
    'Beachhead warns before it expires, and you replace it. Leave the files out to place them on the host later.',
  ],
  none: ['No TLS', 'It serves plain HTTP, behind a load balancer of yours that ends TLS.'],
} as const;

export function AddProxy(): JSX.Element {
  const [tls, setTls] = useState<keyof typeof TLS>('generated');
  const nodes = useLive<NodeView[]>('/nodes', 10_000, () => true).value?.map(({ name }) => name);

  const add = async (form: FormData): Promise<void> => {
    const text = Object.fromEntries(
      ['fqdn', 'server', 'node', 'httpProxy', 'password'].map((name) => [name, typed(form, name)]),
    );
    const [[certificate], [key], ca] = await Promise.all([
      filesIn(form, 'certificate'),
      filesIn(form, 'key'),
      filesIn(form, 'ca'),
    ]);
    const cnames = typed(form, 'cnames')
      ?.split(/[\s,;]+/)
      .filter(Boolean);
    const subject =
      tls === 'generated'
        ? { organisation: typed(form, 'organisation'), country: typed(form, 'country') }
        : undefined;
    const body = { ...text, tls, cnames, subject, certificate, key, ca, tftp: form.has('tftp') || undefined };
    location.hash = addressOf('operation', (await call<Accepted>('POST', '/proxies', body)).operation.id);
  };

  return (
    <div class="narrow">
      <Title>Add proxy</Title>
      <Form action={useAction()} verb="Add proxy" onSubmit={add}>
        <Field
          label="FQDN"
          name="fqdn"
          required
          hint="The name that its clients will use, such as proxy.shop1.example.com."
        />
        <Field
          label="Parent"
          name="server"
          hint="A host name or a URL. Leave it empty for the fleet's default."
        />
        <Field
          label="Node"
          name="node"
          choices={nodes ?? []}
          hint="The host that runs it. With none, you get a tarball to run yourself."
        />
        <Field
          label="HTTP proxy"
          name="httpProxy"
          hint="Only if the site needs one: http://USER:PASSWORD@HOST:PORT."
        />
        <fieldset>
          <legend>TLS</legend>
          {(['generated', 'own', 'none'] as const).map((mode) => (
            <label key={mode} class="choice">
              <input
                type="radio"
                name="tls"
                checked={tls === mode}
                onChange={() => {
                  setTls(mode);
                }}
              />{' '}
              {TLS[mode][0]}
            </label>
          ))}
          <p class="quiet">{TLS[tls][1]}</p>
          {tls === 'generated' && (
            <div key="generated">
              <Field
                label="Further names"
                name="cnames"
                hint="Other names that clients use for it, with commas between."
              />
              <Field label="Organisation" name="organisation" />
              <Field label="Country" name="country" hint="Two letters, such as DE." />
            </div>
          )}
          {tls === 'own' && (
            <div key="own">
              <Field
                label="Certificate"
                name="certificate"
                type="file"
                hint="PEM, DER, PKCS #7 or PKCS #12."
              />
              <Field label="Private key" name="key" type="file" hint="Unless it is in the same file." />
              <Field label="Intermediates and root" name="ca" type="file" multiple />
              <Field label="Password of the key" name="password" type="password" />
            </div>
          )}
        </fieldset>
        <Field
          label="Serve boot files by TFTP"
          name="tftp"
          type="checkbox"
          hint="A proxy under Uyuni does so anyway."
        />
      </Form>
    </div>
  );
}

/** The API takes PEM as text, and any other form in base64. */
function filesIn(form: FormData, name: string): Promise<string[]> {
  const chosen = form.getAll(name).filter((each): each is File => each instanceof File && each.size > 0);
  return Promise.all(
    chosen.map(async (file) => {
      if (file.size > MAX_BYTES.certificateFile)
        throw new Error(
          `${file.name} is larger than the limit of ${formatBytes(MAX_BYTES.certificateFile)}.`,
        );
      const bytes = new Uint8Array(await file.arrayBuffer());
      return decodeLoosely(bytes).includes('-----BEGIN')
        ? decodeLoosely(bytes)
        : btoa(String.fromCharCode(...bytes));
    }),
  );
}
