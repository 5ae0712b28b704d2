import type { LockClient, ScriptCall, SubscriberListener } from 'redlatch';
import { SCRIPT_SOURCE } from '../../src/store/script.generated.js';
import { times, type Scope } from '../support/index.js';

/** Redis is asked for 20 ms instead, so the lease really ends there, and no stall here can spoil its grant. */
export const EXPIRING_LEASE_MS = 60_001;
const EXPIRING = new RegExp(`^(lock\\.(?:acquire|renew) {"leaseMs"):"${EXPIRING_LEASE_MS}"`);

/** Three clients whose scripts can be run twice, or replaced by a broken variant. */
export class Clients {
  resend = false;
  all: LockClient[] = [];
  /** Sees only what is in Redis. */
  observer!: LockClient;
  private readonly listeners: SubscriberListener[] = [];

  static async open(scope: Scope, fault?: [right: string, wrong: string]): Promise<Clients> {
    if (fault) expect(SCRIPT_SOURCE).toContain(fault[0]);
    const variant = fault && { command: 'EVAL' as const, script: SCRIPT_SOURCE.replace(...fault) };
    const clients = new Clients();
    clients.observer = await scope.client();
    clients.all = await times(3, async () => {
      const { locks, connections } = await scope.open();
      const { adapter } = connections[0];
      const [run, subscribe] = [adapter.run.bind(adapter), adapter.openSubscriber.bind(adapter)];
      adapter.run = (call) => clients.send({ ...call, ...variant }, run);
      adapter.openSubscriber = (listener) => (clients.listeners.push(listener), subscribe(listener));
      return locks;
    });
    return clients;
  }

  /** Makes every waiter look now, and not at its next poll. */
  nudge(): void {
    for (const listener of this.listeners) listener.onResubscribed();
  }

  private async send(call: ScriptCall, run: (call: ScriptCall) => Promise<string>): Promise<string> {
    const args = call.args.map((arg) => arg.replace(EXPIRING, '$1:"20"'));
    // A lease that ends between two runs rightly sends its caller to the back, which the model cannot foresee.
    const twice = this.resend && args.every((arg, index) => arg === call.args[index]);
    return (await times(twice ? 2 : 1, () => run({ ...call, args }))).at(-1)!;
  }
}
