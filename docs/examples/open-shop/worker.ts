import { NativeConnection, Worker } from '@temporalio/worker';

async function main(): Promise<void> {
  const connection = await NativeConnection.connect({
    address: process.env.TEMPORAL_ADDRESS ?? '127.0.0.1:7233',
    // The embedded Temporal takes an admin's API token as its key, and has no TLS.
    apiKey: process.env.TEMPORAL_API_KEY,
    tls: process.env.TEMPORAL_TLS !== 'false',
  });
  // A queue of your own. Beachhead's servers run the children on theirs.
  const worker = await Worker.create({
    connection,
    taskQueue: 'shops',
    workflowsPath: require.resolve('./workflows'),
  });
  await worker.run();
}

main().catch((error: unknown) => {
  console.error(error);
  process.exit(1);
});
