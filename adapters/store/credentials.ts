import { createHmac } from 'node:crypto';
import { z } from 'zod';
import { attempt, BeachheadError } from '../../model/errors';
import { splitPassword, withPassword } from '../../model/values/addresses';
import { idOf, type Subject } from '../../model/values/names';
import { sha256 } from '../pki/digest';
import type { MasterKey } from '../pki/sealing';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

const secretRecord = z.object({ format: z.literal(1), sealed: z.string() });

const ticketTerms = z.object({ secret: z.string(), operation: z.string() });

type TicketTerms = z.output<typeof ticketTerms>;

interface HttpProxyFields {
  httpProxy?: string | null;
  httpProxySecret?: string;
}

export type SecretSource = Pick<Secrets, 'reveal'>;

/**
 * Secrets, sealed in the store. Workflows refer to them by name, because Temporal keeps workflow inputs unencrypted.
 */
export class Secrets {
  readonly records: Collection<typeof secretRecord>;

  constructor(
    store: ObjectStore,
    private readonly master: MasterKey,
  ) {
    this.records = new Collection(store, 'secrets', secretRecord, {
      check: ({ sealed }, name) => master.openText(`secrets/${name}`, sealed),
    });
  }

  set(name: string, value: string): Promise<void> {
    return this.records.put(name, { format: 1, sealed: this.master.sealText(`secrets/${name}`, value) });
  }

  async setIfAbsent(name: string, value: string): Promise<void> {
    if (!(await this.records.getIfSound(name))) await this.set(name, value);
  }

  /** Decrypts a secret. `field` is the input field that named it, for the error message. */
  async reveal(field: string, name: string): Promise<string> {
    const record = await this.records.get(name);
    if (record) return this.master.openText(`secrets/${name}`, record.sealed);
    throw new BeachheadError(
      'InvalidInput',
      `${field}: there is no secret named ${name}. Store it with "beachhead secret set ${name}".`,
    );
  }

  async passwordIn({
    password,
    passwordSecret,
  }: {
    password?: string;
    passwordSecret?: string;
  }): Promise<string | undefined> {
    return passwordSecret === undefined ? password : this.reveal('passwordSecret', passwordSecret);
  }

  /** The HTTP proxy's URL, with its password put back. */
  async httpProxyOf({ httpProxy, httpProxySecret }: HttpProxyFields): Promise<string | undefined> {
    if (!httpProxy || httpProxySecret === undefined) return httpProxy ?? undefined;
    return withPassword(httpProxy, await this.reveal('httpProxySecret', httpProxySecret));
  }

  stashFor(owner: Subject): Stash {
    // The name is derived from the value, so that repeating a request gives an identical workflow input.
    const nameOf = (value: string): string =>
      stashPrefix(owner) +
      createHmac('sha256', this.master.keyFor('stash')).update(value).digest('hex').slice(0, 24);
    return new Stash(this, nameOf);
  }

  /**
   * Deletes a subject's stashed secrets, or just those among `only`. Secrets that operators stored are never deleted.
   */
  async dropStashOf(owner: Subject, only?: string[]): Promise<void> {
    for (const name of only ?? (await this.records.names()))
      if (name.startsWith(stashPrefix(owner))) await this.records.delete(name);
  }

  /**
   * A ticket that the proxy exchanges for a secret at the gateway. It is safe in a workflow history, because it works
   * only for this proxy, and only while the operation runs.
   */
  ticketFor(fqdn: string, terms: TicketTerms): string {
    return this.master.sealText(`ticket/${fqdn}`, JSON.stringify(terms));
  }

  readTicket(fqdn: string, ticket: string): TicketTerms | undefined {
    return attempt(() => ticketTerms.parse(JSON.parse(this.master.openText(`ticket/${fqdn}`, ticket))));
  }
}

/** Secrets that were given inline in a request. They get names at once, and are stored only if the request is valid. */
export class Stash {
  private readonly held = new Map<string, string>();

  constructor(
    private readonly secrets: Secrets,
    private readonly nameOf: (value: string) => string,
  ) {}

  hold(value: string): string {
    this.held.set(this.nameOf(value), value);
    return this.nameOf(value);
  }

  /** The fields to use in place of an HTTP proxy's URL that holds a password. */
  holdPasswordOf({ httpProxy }: HttpProxyFields): { httpProxy?: string; httpProxySecret?: string } {
    const { address, password } = splitPassword(httpProxy ?? '');
    if (!httpProxy) return {};
    return { httpProxy: address, ...(password !== undefined && { httpProxySecret: this.hold(password) }) };
  }

  async reveal(field: string, name: string): Promise<string> {
    return this.held.get(name) ?? this.secrets.reveal(field, name);
  }

  async save(): Promise<void> {
    for (const [name, value] of this.held) await this.secrets.set(name, value);
  }
}

export function isStashed(name: string): boolean {
  return /^stash-[\da-f]{16}-/.test(name);
}

function stashPrefix(owner: Subject): string {
  return `stash-${sha256(idOf(owner)).slice(0, 16)}-`;
}
