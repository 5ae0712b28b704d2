import net from 'node:net';
import tls from 'node:tls';
import RedisParser from 'redis-parser';

export interface Endpoint {
  readonly host: string;
  readonly port: number;
  readonly password?: string | undefined;
  readonly tlsCa?: string | undefined;
}

/**
 * Sends one command on a connection of its own, so that it works across restarts and needs no Redis client.
 * It settles once that connection has closed: the next `CLIENT LIST` does not show it.
 */
export function sendCommand({ host, port, password, tlsCa }: Endpoint, args: string[]): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const requests = password === undefined ? [args] : [['AUTH', password], args];
    const replies: unknown[] = [];
    let failure: Error | undefined;
    const socket = tlsCa ? tls.connect({ host, port, ca: tlsCa }) : net.connect({ host, port });
    const fail = (error: Error): void => {
      failure ??= error;
      socket.end();
    };
    const parser = new RedisParser({
      returnReply: (reply) => {
        if (replies.push(reply) === requests.length) socket.end();
      },
      returnError: fail,
    });
    socket.on('data', (chunk: Buffer) => parser.execute(chunk));
    socket.on('error', fail);
    socket.on('close', () => {
      if (replies.length >= requests.length) resolve(replies[requests.length - 1]);
      else reject(failure ?? new Error(`${host}:${port} closed the connection before answering ${args[0]}.`));
    });
    socket.write(requests.map(encode).join(''));
  });
}

function encode(args: string[]): string {
  const bulks = args.map(String).map((arg) => `$${Buffer.byteLength(arg)}\r\n${arg}\r\n`);
  return `*${args.length}\r\n${bulks.join('')}`;
}
