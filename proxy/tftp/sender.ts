import {
  blocksCovered,
  dataPacket,
  optionsPacket,
  patienceWith,
  termsFor,
  toNetascii,
  type ReadRequest,
  type Terms,
} from '../../model/boot/tftp';
import type { Peer } from './sockets';

export interface Content {
  size: number | undefined;
  chunks: AsyncIterable<Buffer>;
}

/** Sends one file to one client. */
export class Sender {
  sentBytes = 0;
  /** `opening` lasts until the client's first answer, and a `stalled` client has missed its time for a later one. */
  state: 'opening' | 'sending' | 'stalled' | 'ended' = 'opening';
  private readonly ending = new AbortController();
  readonly ended = this.ending.signal;
  private waiting: { onAcknowledged: (block: number) => void; onEnd: () => void } | undefined;

  constructor(
    readonly request: ReadRequest,
    private readonly peer: Peer,
  ) {}

  acknowledge(block: number): void {
    this.waiting?.onAcknowledged(block);
  }

  end(): void {
    this.state = 'ended';
    this.ending.abort();
    this.waiting?.onEnd();
  }

  /** Says whether the client took all of it. */
  async send({ size, chunks }: Content): Promise<boolean> {
    const terms = termsFor(this.request, size, this.peer.largestBlock);
    if (terms.accepted.length > 0 && !(await this.exchange([optionsPacket(terms)], 0, terms))) return false;

    const window: Buffer[] = [];
    let first = 1;
    for await (const data of blocksOf(chunks, terms.blockSize, this.request.netascii)) {
      window.push(dataPacket(first + window.length, data));
      this.sentBytes += data.length;
      const isLast = data.length < terms.blockSize;
      while (window.length === terms.windowSize || (isLast && window.length > 0)) {
        const covered = await this.exchange(window, first, terms);
        if (covered === 0) return false;
        window.splice(0, covered);
        first += covered;
      }
    }
    return true;
  }

  /** Sends the packets until the client acknowledges some, and gives their count. That is 0 if the client is gone. */
  private exchange(packets: Buffer[], first: number, { resendAfter }: Terms): Promise<number> {
    if (this.ended.aborted) return Promise.resolve(0);
    return new Promise((resolve) => {
      let waited = 0;
      const timer = setInterval(() => {
        if (this.state === 'sending') this.state = 'stalled';
        waited += resendAfter;
        if (waited > Math.max(resendAfter, patienceWith(this.state !== 'opening'))) this.end();
        else packets.forEach(this.peer.send);
      }, resendAfter);
      const finish = (covered: number): void => {
        clearInterval(timer);
        this.waiting = undefined;
        resolve(covered);
      };
      this.waiting = {
        onEnd: () => {
          finish(0);
        },
        onAcknowledged: (block) => {
          const covered = blocksCovered(block, first, packets.length);
          if (covered === 0) return;
          this.state = 'sending';
          finish(covered);
        },
      };
      packets.forEach(this.peer.send);
    });
  }
}

/** The last block is short, or empty, which tells the client that the file has ended. */
async function* blocksOf(chunks: Content['chunks'], size: number, netascii: boolean): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const bytes = netascii ? toNetascii(chunk) : chunk;
    rest = rest.length === 0 ? bytes : Buffer.concat([rest, bytes]);
    for (; rest.length >= size; rest = rest.subarray(size)) yield rest.subarray(0, size);
  }
  yield rest;
}
