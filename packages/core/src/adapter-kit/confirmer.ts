import type { Confirmation, Confirmer, ScriptCall } from '../adapter.js';
import type { Dialer } from './dialer.js';
import { addressOf, type Endpoint } from './driver.js';
import { Lane } from './lane.js';
import { scriptArguments } from './script-arguments.js';
import { slotMapFor, type SlotMap } from './slot-map.js';

const MAX_REDIRECTS = 5;

/** One lane for each primary, so that a slow shard delays only its own calls. */
export class LaneConfirmer implements Confirmer {
  private readonly lanes = new Map<string, Lane>();
  private readonly slots: SlotMap | undefined;
  private closed = false;

  constructor(private readonly dialer: Dialer) {
    this.slots = slotMapFor(dialer);
  }

  async run(call: ScriptCall, replicas: number, timeoutMs: number): Promise<Confirmation> {
    this.dialer.assertUsable();
    const { keyPrefix } = this.dialer.driver;
    const request = { command: scriptArguments([call.command], call, keyPrefix), replicas, timeoutMs };
    if (!this.slots) return this.laneTo(undefined).run({ ...request, asking: false });

    let target = { node: await this.slots.primaryOf(keyPrefix + (call.keys[0] ?? '')), asking: false };
    for (let redirects = 0; ; redirects++) {
      try {
        return await this.laneTo(target.node).run({ ...request, asking: target.asking });
      } catch (error) {
        const next = this.slots.follow(error as Error, target.node);
        if (!next || redirects === MAX_REDIRECTS) throw error;
        target = next;
      }
    }
  }

  close(): void {
    this.closed = true;
    this.slots?.close();
    for (const lane of this.lanes.values()) lane.close();
  }

  private laneTo(node: Endpoint | undefined): Lane {
    if (this.closed) throw new Error('The connection was closed');
    const address = node ? addressOf(node) : '';
    let lane = this.lanes.get(address);
    if (!lane) {
      lane = new Lane(
        () => this.dialer.open({ node, purpose: 'commands' }),
        () => {
          if (node) this.slots?.doubt(node);
        },
      );
      this.lanes.set(address, lane);
    }
    return lane;
  }
}
