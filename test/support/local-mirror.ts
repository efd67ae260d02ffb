import { Client } from 'undici';
import { registryOf, registrySetting } from '../../model/proxies/registry/settings';
import { LocalCache } from './local-cache';
import type { TestRegistry } from './registry';

/** A local cache that mirrors registries. */
export class LocalMirror extends LocalCache {
  /** Starts the registries, and then the mirror, for the tests of a file. */
  static of(registries: (TestRegistry | [TestRegistry, object])[], named: () => (string | string[])[]) {
    const mirror = new LocalMirror();
    const all = registries.map((each) => [each].flat() as [TestRegistry, object]);
    beforeAll(async () => {
      await Promise.all(all.map(([registry, options]) => registry.start(options)));
      mirror.parentUrl = `http://127.0.0.1:${(await mirror.parent.listen({ host: '127.0.0.1', port: 0 })).address().port}`;
      await mirror.mirroring(named()).start();
    });
    afterEach(() => all.forEach(([registry]) => registry.reset()));
    afterAll(async () => {
      await mirror.stop();
      mirror.parent.close();
      all.forEach(([registry]) => registry.stop());
    });
    return mirror;
  }

  /** Each is what `--registry` takes, or that and a stored login. It holds from the next start. */
  mirroring(named: (string | string[])[]) {
    this.settings.registries = named
      .map((each) => [each].flat())
      .map(([setting, login]) => ({ ...registryOf(registrySetting.parse(setting)), login }));
    return this;
  }

  async restart() {
    await this.stop();
    await this.start();
  }

  /** Makes the requests of a pull, and gives each one's status and X-Cache-Status. */
  async pull(name: string, tag: string, image, headers = {}) {
    const parts = [image.config, ...image.layers];
    const answers = [await this.get(`/v2/${name}/manifests/${tag}`, headers)];
    for (const { digest } of parts) answers.push(await this.get(`/v2/${name}/blobs/${digest}`, headers));
    for (const [index, { bytes, digest }] of [image, ...parts].entries()) {
      const { status, body, headers: got } = answers[index];
      if (status === 200) expect([body.equals(bytes), got['docker-content-digest']]).toEqual([true, digest]);
    }
    return answers.map(({ status, cache }) => (status === 200 ? cache : status));
  }

  /** Calls the cache as the proxy's worker does. */
  async ask(call: string, input: object) {
    const control = new Client('http://cache', { socketPath: this.controlSocket });
    const { body } = await control.request({ method: 'POST', path: `/${call}`, body: JSON.stringify(input) });
    const { output, error } = (await body.json().finally(() => control.close())) as Record<string, never>;
    return output ?? error;
  }
}
