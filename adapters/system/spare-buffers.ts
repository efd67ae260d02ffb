import { capped } from './streams';

/**
 * Reads large bodies into reused buffers. Allocating one for each body would trigger a full garbage collection every
 * few bodies.
 */
export class SpareBuffers {
  /** Held weakly, so that they cost nothing between bursts. */
  private readonly spares: WeakRef<Buffer>[] = [];

  constructor(private readonly limit: number) {}

  /** `content` is valid only until `use` has finished. */
  async read(
    source: AsyncIterable<unknown>,
    what: string,
    use: (content: Buffer) => Promise<void>,
  ): Promise<void> {
    const buffer = this.spares.pop()?.deref() ?? Buffer.allocUnsafe(this.limit);
    let length = 0;
    for await (const chunk of capped(source, this.limit, what)) length += chunk.copy(buffer, length);
    await use(buffer.subarray(0, length));
    // Not in a `finally`: after a failure, something may still be reading the buffer.
    this.spares.push(new WeakRef(buffer));
  }
}
