import { waitFor } from '@redlatch/testing';

export const script = (source, ...args) => ({ command: 'EVAL', script: source, keys: ['key'], args });
export const ping = script("return 'pong'");
export const deaf = { onMessage() {}, onResubscribed() {} };

/** Uses every kind of connection that an adapter has, and checks that they all see one database. */
export async function exercise(adapter) {
  const heard = [];
  const subscriber = adapter.openSubscriber({ ...deaf, onMessage: (...message) => heard.push(message) });
  const confirmer = adapter.openConfirmer();
  try {
    const value = String(Math.random());
    await subscriber.subscribe('channel', false);
    const write = script(
      "redis.call('SET', KEYS[1], ARGV[1]) redis.call('PUBLISH', 'channel', ARGV[1]) return 'ok'",
      value,
    );
    expect(await confirmer.run(write, 1, 1)).toEqual({ reply: 'ok', acknowledged: 0 });
    expect(await adapter.run(script("return redis.call('GET', KEYS[1])"))).toBe(value);
    await waitFor(() => heard.length > 0);
    expect(heard).toEqual([['channel', value]]);
    const keys = [];
    for await (const page of adapter.scan('k*')) keys.push(...page);
    expect(keys).toEqual(['key']);
  } finally {
    subscriber.close();
    confirmer.close();
  }
}
