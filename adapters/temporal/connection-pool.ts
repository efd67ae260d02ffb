import type { Connection } from '@temporalio/client';

/** Load balancers commonly allow 100 or 128 streams on an HTTP/2 connection. A further call would wait for a poll to end. */
const CALLS_ON_A_CONNECTION = 64;

/** Spreads the sites' polls over as many connections to Temporal as they need. gRPC closes those that stay idle. */
export class ConnectionPool {
  private readonly members: { connection: Connection; calls: number }[] = [];

  constructor(private readonly connect: () => Connection) {}

  async use<Value>(call: (connection: Connection) => Promise<Value>): Promise<Value> {
    let member = this.members.find(({ calls }) => calls < CALLS_ON_A_CONNECTION);
    if (!member) this.members.push((member = { connection: this.connect(), calls: 0 }));
    member.calls++;
    try {
      return await call(member.connection);
    } finally {
      member.calls--;
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.members.map(({ connection }) => connection.close()));
  }
}
