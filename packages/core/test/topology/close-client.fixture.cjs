// Closes only the Redis client, leaving a subscriber and a confirmer open and busy.
const [library, url, serverPid, signal] = process.argv.slice(2);

async function main() {
  const isIoredis = library.startsWith('ioredis');
  const { Redis, createClient } = require(library);
  const client = isIoredis ? new Redis(url, { disconnectTimeout: 0 }) : createClient({ url });
  client.on('error', () => {});
  if (!isIoredis) await client.connect();
  const adapter = isIoredis
    ? require('@redlatch/ioredis').ioredisAdapter(client)
    : require('@redlatch/node-redis').nodeRedisAdapter(client);

  const call = { command: 'EVAL', script: "return 'ok'", keys: ['key'], args: [] };
  const confirmer = adapter.openConfirmer();
  await adapter.openSubscriber({ onMessage() {}, onResubscribed() {} }).subscribe('channel', false);
  await confirmer.run(call, 0, 50);

  process.kill(Number(serverPid), signal);
  const endless = confirmer.run(call, 1, 600_000).catch(() => console.log('closed'));
  if (signal === 'SIGKILL') await endless;
  if (isIoredis) client.disconnect();
  else client.destroy();
}

main();
