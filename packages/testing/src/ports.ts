import { randomInt } from 'node:crypto';
import { createServer, type Server } from 'node:net';

export const HOST = '127.0.0.1';

// Below the ephemeral range, bus ports included, so no outgoing connection takes a port while its server is down.
const FIRST_PORT = 12_000;
const PORT_PAIRS = 4_000;
const CLUSTER_BUS_OFFSET = 10_000;

export interface PortReservation {
  readonly port: number;
  release(): void;
}

/**
 * Reserves an even port, and its Cluster bus port, against every process that uses this package. The reservation is
 * a listener on the odd port above: the kernel gives it to one process only, and takes it back when that one dies.
 */
export async function reservePort(): Promise<PortReservation> {
  for (let attempt = 0; attempt < 200; attempt++) {
    const port = FIRST_PORT + 2 * randomInt(PORT_PAIRS);
    const guard = await tryListen(port + 1);
    if (!guard) continue;
    if ((await isFree(port)) && (await isFree(port + CLUSTER_BUS_OFFSET))) {
      return { port, release: () => void guard.close() };
    }
    guard.close();
  }
  throw new Error(`Found no free port on ${HOST} from ${FIRST_PORT} up.`);
}

async function isFree(port: number): Promise<boolean> {
  const probe = await tryListen(port);
  if (probe) await new Promise((closed) => probe.close(closed));
  return probe !== undefined;
}

function tryListen(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy());
    server.on('error', () => resolve(undefined));
    server.listen({ port, host: HOST, exclusive: true }, () => resolve(server.unref()));
  });
}
