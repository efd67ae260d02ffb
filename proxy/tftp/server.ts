/** A TFTP server that only sends. It runs in the cache's process, since one of its own would cost 40 MiB. */
import { isDeepStrictEqual } from 'node:util';
import type { Log } from '../../adapters/system/log';
import { errorPacket, parsePacket, TFTP_ERROR, TftpError, type ReadRequest } from '../../model/boot/tftp';
import { messageOf } from '../../model/errors';
import { MAX_TFTP_TRANSFERS } from '../../model/limits';
import type { UsageCounters } from '../cache/usage-counters';
import type { OpenFile, ParentFiles } from './parent-files';
import { Sender } from './sender';
import { TftpSockets, type Peer } from './sockets';

export interface TftpParts {
  files: ParentFiles;
  usage: UsageCounters;
  log: Log;
}

export class TftpServer {
  /** By the client's address and port. */
  private readonly senders = new Map<string, Sender>();
  /** A request that its client has replaced may still be waiting for the parent, so it counts too. */
  private running = 0;
  private readonly sockets: TftpSockets;

  constructor(
    port: number,
    private readonly parts: TftpParts,
  ) {
    this.sockets = new TftpSockets(port, this.receive.bind(this));
  }

  listen(): Promise<void> {
    return this.sockets.listen();
  }

  close(): void {
    this.sockets.close();
    for (const sender of this.senders.values()) sender.end();
  }

  private receive(bytes: Buffer, peer: Peer): void {
    const packet = parsePacket(bytes);
    const key = `${peer.address} ${peer.port}`;
    const sender = this.senders.get(key);
    if (packet?.type === 'acknowledgement') sender?.acknowledge(packet.block);
    if (packet?.type === 'abort') sender?.end();
    if (packet?.type === 'refused') peer.send(errorPacket(packet.error));
    if (packet?.type !== 'read' || (sender && isRepeat(sender, packet.request))) return;

    sender?.end();
    // A client that gets no answer asks again, while an error would end its boot.
    if (this.running < MAX_TFTP_TRANSFERS) void this.serve(key, new Sender(packet.request, peer), peer);
  }

  private async serve(key: string, sender: Sender, peer: Peer): Promise<void> {
    const { files, usage, log } = this.parts;
    const about = { client: peer.address, file: sender.request.name.slice(0, 300) };
    this.senders.set(key, sender);
    this.running++;
    let file: OpenFile | undefined;
    try {
      file = await files.open(sender.request.name, sender.ended);
      if (!(await sender.send(file))) return;
      log.info({ ...about, bytes: sender.sentBytes, cache: file.status }, 'Sent by TFTP');
      usage.served(file.status, sender.sentBytes);
      // With its interface's name, a link-local address could be too long for a report.
      usage.recordClient(peer.address.replace(/%.*/, ''), false);
    } catch (error) {
      if (sender.ended.aborted) return;
      const refusal = error instanceof TftpError ? error : new TftpError(TFTP_ERROR.other, messageOf(error));
      peer.send(errorPacket(refusal));
      log[refusal.code === TFTP_ERROR.notFound ? 'info' : 'warn'](
        about,
        `Not sent by TFTP: ${refusal.message}`,
      );
    } finally {
      sender.end();
      if (this.senders.get(key) === sender) this.senders.delete(key);
      this.running--;
      await file?.close().catch(() => undefined);
    }
  }
}

/**
 * A client repeats its request until the first answer comes, and a copy may arrive after that. One that has stopped
 * answering has been restarted, and firmware then uses the same port again.
 */
function isRepeat({ state, request }: Sender, next: ReadRequest): boolean {
  return (state === 'opening' || state === 'sending') && isDeepStrictEqual(request, next);
}
