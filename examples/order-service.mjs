// An order is paid once, however many requests for it reach however many replicas.
//   PORT=3000 node examples/order-service.mjs
//   curl -X POST localhost:3000/orders/42/pay
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { LockTimeoutError } from 'redlatch';
import { locks, redis } from './connect.mjs';

async function chargeCard(id, signal) {
  await sleep(50, undefined, { signal });
  await redis.incr(`example:charges:${id}`);
}

function pay(id) {
  return locks.getLock(`order:${id}`).withLock(
    async ({ signal }) => {
      if (await redis.exists(`example:paid:${id}`)) return [409, 'already paid'];
      await chargeCard(id, signal);
      await redis.set(`example:paid:${id}`, 'yes');
      return [200, 'paid'];
    },
    { waitMs: 10_000, label: 'payment' },
  );
}

function failure(error) {
  if (error instanceof LockTimeoutError) return [503, 'the order is busy; try again'];
  console.error(error);
  return [500, 'failed'];
}

const server = createServer(async (request, response) => {
  const id = request.method === 'POST' && /^\/orders\/(\w{1,64})\/pay$/.exec(request.url)?.[1];
  const [status, text] = id ? await pay(id).catch(failure) : [404, 'try POST /orders/42/pay'];
  response.writeHead(status).end(`${text}\n`);
});
server.listen(Number(process.env.PORT ?? 3000), '127.0.0.1', () => {
  console.log(`listening on http://127.0.0.1:${server.address().port}`);
});
