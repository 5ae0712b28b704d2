import type { Confirmation, Confirmer, ScriptCall } from '../adapter.js';
import type { Pool } from './pool.js';
import { addressOf, type Endpoint } from './driver.js';
import { WaitPipeline } from './wait-pipeline.js';
import { scriptArguments } from './script-arguments.js';
import { slotMapFor, type SlotMap } from './slot-map.js';

const MAX_REDIRECTS = 5;

/** One pipeline for each primary, so that a slow shard delays only its own calls. */
export class PipelinedConfirmer implements Confirmer {
  private readonly pipelines = new Map<string, WaitPipeline>();
  private readonly slots: SlotMap | undefined;
  private closed = false;

  constructor(private readonly pool: Pool) {
    this.slots = slotMapFor(pool);
  }

  async run(call: ScriptCall, replicas: number, timeoutMs: number): Promise<Confirmation> {
    this.pool.assertUsable();
    const { keyPrefix } = this.pool.driver;
    const request = { command: scriptArguments([call.command], call, keyPrefix), replicas, timeoutMs };
    if (!this.slots) return this.pipelineTo(undefined).run({ ...request, asking: false });

    let target = { node: await this.slots.primaryOf(keyPrefix + (call.keys[0] ?? '')), asking: false };
    for (let redirects = 0; ; redirects++) {
      try {
        return await this.pipelineTo(target.node).run({ ...request, asking: target.asking });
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
    for (const pipeline of this.pipelines.values()) pipeline.close();
  }

  private pipelineTo(node: Endpoint | undefined): WaitPipeline {
    if (this.closed) throw new Error('The connection was closed');
    const address = node ? addressOf(node) : '';
    let pipeline = this.pipelines.get(address);
    if (!pipeline) {
      pipeline = new WaitPipeline(
        () => this.pool.open({ node, purpose: 'commands' }),
        () => {
          if (node) this.slots?.doubt(node);
        },
      );
      this.pipelines.set(address, pipeline);
    }
    return pipeline;
  }
}
