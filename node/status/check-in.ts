/** A node's side of its check-in, and the sealed files that it keeps for a server that has lost its store. */
import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { GatewayClient } from '../../adapters/gateway/client';
import { unlessMissing, writeAtomically } from '../../adapters/system/files';
import { attempt, BeachheadError, hasCode } from '../../model/errors';
import {
  checkInReply,
  recordCopy,
  revocationList,
  type CheckInReply,
  type checkInRequest,
} from '../../model/nodes/check-in';
import { accessOfHost } from '../access/refusal';

const LIST_FILE = 'revocation-list.json';
const COPIES_FOLDER = 'record-copies';

type Report = Omit<z.input<typeof checkInRequest>, 'revocationList'>;
type Found = Report['proxies'];

export class CheckIn {
  /** Whether the last reply asked for nothing. If it did, only another check-in shows that all of that was done. */
  isSettled = false;

  constructor(
    private readonly gateway: GatewayClient,
    private readonly directory: string,
  ) {}

  /** Returns the proxies that the server has withdrawn. */
  async send(report: Report): Promise<string[]> {
    const proxies: Found = [];
    for (const found of report.proxies)
      proxies.push({ ...found, copy: (await this.read(recordCopy, COPIES_FOLDER, found.fqdn))?.digest });
    let reply = await this.post({ ...report, proxies });
    if (reply.revocationList === 'upload') {
      await this.uploadList();
      reply = await this.post({ ...report, proxies });
    }
    this.isSettled = isDeepStrictEqual(reply, { placements: {} });
    // A full disk or a slow link must not keep a node from working. The next check-in asks again.
    await Promise.allSettled([
      reply.revocationList === 'download' && this.downloadList(),
      !report.engineHangs && this.keepCopies(proxies, reply.copies),
    ]);
    return proxies.map(({ fqdn }) => fqdn).filter((fqdn) => reply.placements[fqdn] === 'withdrawn');
  }

  async copyOf(fqdn: string): Promise<string> {
    const copy = await this.read(recordCopy, COPIES_FOLDER, fqdn);
    if (copy) return copy.sealed;
    throw new BeachheadError('NotFound', `This node has no copy of the record of ${fqdn}.`);
  }

  private async post(report: Report): Promise<CheckInReply> {
    const held = await this.read(revocationList, LIST_FILE);
    return this.gateway.post(
      '/v1/check-in',
      { ...report, access: await accessOfHost(this.directory), revocationList: held?.version ?? null },
      checkInReply,
    );
  }

  private async uploadList(): Promise<void> {
    const { sealed } = (await this.read(revocationList, LIST_FILE)) ?? {};
    try {
      await this.gateway.post('/v1/revocation-list', { sealed }, z.unknown());
    } catch (error) {
      if (!hasCode(error, 'InvalidInput')) throw error;
      // It is damaged, or from a fleet that this host was in before.
      await rm(join(this.directory, LIST_FILE), { force: true });
    }
  }

  private async downloadList(): Promise<void> {
    const { body } = await this.gateway.send('/v1/revocation-list');
    await writeAtomically(
      join(this.directory, LIST_FILE),
      JSON.stringify(revocationList.parse(await body.json())),
    );
  }

  private async keepCopies(proxies: Found, fresh: CheckInReply['copies'] = {}): Promise<void> {
    const folder = join(this.directory, COPIES_FOLDER);
    for (const [fqdn, copy] of Object.entries(fresh))
      await writeAtomically(join(folder, fqdn), JSON.stringify(copy));
    for (const name of (await unlessMissing(readdir(folder))) ?? [])
      if (!proxies.some(({ fqdn }) => fqdn === name)) await rm(join(folder, name));
  }

  /** A damaged file counts as none, so the server sends another. */
  private async read<Schema extends z.ZodType>(
    schema: Schema,
    ...path: string[]
  ): Promise<z.output<Schema> | undefined> {
    const text = await unlessMissing(readFile(join(this.directory, ...path), 'utf8'));
    return text === undefined ? undefined : attempt(() => schema.parse(JSON.parse(text)));
  }
}
