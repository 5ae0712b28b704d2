import type { RedisAdapter, ScriptCall, SubscriberListener } from 'redlatch';
import type { Twins } from './twins.js';

export interface Traffic {
  readonly replies: string[];
  readonly channels: string[];
  /** A client would take a rejection for an outage and carry on, so the test must look here. */
  readonly disagreements: unknown[];
}

const RESEND_EVERY = 7;

/** Sends each script call to both twins, and some twice. Clients get what the real one said. */
export function mirrorAdapter(twins: Twins, address: string, traffic: Traffic): RedisAdapter {
  const subscribers = new Map<SubscriberListener, Set<string>>();
  let calls = 0;

  async function send({ command, script, keys, args }: ScriptCall): Promise<string> {
    const sent = twins.send(command, script, String(keys.length), ...keys, ...args);
    sent.catch((error) => traffic.disagreements.push(error));
    const { reply, messages } = await sent;
    for (const [channel, message] of messages) {
      traffic.channels.push(channel);
      for (const [listener, channels] of subscribers)
        if (channels.has(channel)) listener.onMessage(channel, message);
    }
    if (typeof reply !== 'string') throw new Error(reply.error);
    traffic.replies.push(reply);
    return reply;
  }

  async function run(call: ScriptCall): Promise<string> {
    if (++calls % RESEND_EVERY !== 0) return send(call);
    return (await Promise.all([send(call), send(call)]))[1];
  }

  return {
    topology: 'standalone',
    keyPrefix: '',
    address,
    isClosed: () => false,
    run,
    async *scan(glob) {
      yield (await twins.send('KEYS', glob)).reply;
    },
    openConfirmer: () => ({ run: async (call) => ({ reply: await run(call), acknowledged: 0 }), close() {} }),
    openSubscriber(listener) {
      const channels = new Set<string>();
      subscribers.set(listener, channels);
      return {
        subscribe: async (channel) => void channels.add(channel),
        unsubscribe: async (channel) => void channels.delete(channel),
        close: () => void subscribers.delete(listener),
      };
    },
  };
}
