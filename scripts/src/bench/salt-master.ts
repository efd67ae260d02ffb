/** The two ZeroMQ sockets of a Salt master that has nothing to say. */
import { Publisher, Router } from 'zeromq';
import { SALT_PORTS } from '../../../model/proxies/files';
import { runToExit } from '../../../workers/entry';

runToExit(async () => {
  const publisher = new Publisher();
  const requests = new Router();
  await publisher.bind(`tcp://*:${SALT_PORTS.publish}`);
  await requests.bind(`tcp://*:${SALT_PORTS.request}`);
  await requests.receive();
  publisher.close();
});
