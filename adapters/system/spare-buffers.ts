import { capped } from './streams';

/** Reads large bodies into buffers that go round. A new one for each would have V8 collect the whole heap every few. */
export class SpareBuffers {
  /** Held weakly, so that they cost nothing between bursts. */
  private readonly spares: WeakRef<Buffer>[] = [];

  constructor(private readonly limit: number) {}

  /** The content is good until `use` has ended. */
  async read(
    source: AsyncIterable<unknown>,
    what: string,
    use: (content: Buffer) => Promise<void>,
  ): Promise<void> {
    const buffer = this.spares.pop()?.deref() ?? Buffer.allocUnsafe(this.limit);
    let length = 0;
    for await (const chunk of capped(source, this.limit, what)) length += chunk.copy(buffer, length);
    await use(buffer.subarray(0, length));
    // After a failure something may still be reading it, so only now is it spare.
    this.spares.push(new WeakRef(buffer));
  }
}
