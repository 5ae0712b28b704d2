import { fileURLToPath } from 'node:url';
import type { Settings } from '../library.js';
import type { Row } from '../results.js';
import type { Sample, Workload } from '../scenario.js';
import { startJvm } from './java.js';
import { Servers } from './servers.js';
import { runTrial, type Timing } from './trial.js';
import { WorkerProcess } from './worker-process.js';

const WORKER = fileURLToPath(new URL('../worker/main.js', import.meta.url));

/** A JVM gets this many times Node's warm-up in each trial, since each trial has a new client. */
const JVM_WARMUP_FACTOR = 3;

export interface BenchOptions {
  node: string;
  /** Where Redlatch's workers write CPU profiles, if anywhere. */
  profileDir: string | undefined;
  jvmWarmupMs: number;
}

/** Owns the servers and the worker processes, and runs one trial at a time on them. */
export class Bench {
  readonly servers = new Servers();
  readonly #options: BenchOptions;
  readonly #nodes: WorkerProcess[] = [];
  /** JVMs are kept, idle, between trials: a fresh one would be measured before its JIT had finished. */
  readonly #jvms: WorkerProcess[] = [];
  readonly #jvmsWarmFor = new Set<string>();
  #trials = 0;

  constructor(options: BenchOptions) {
    this.#options = options;
  }

  /** Whether the next trial would reuse the last one's Node processes. */
  get isWarm(): boolean {
    return this.#nodes.length > 0;
  }

  /** Node workers stay for a further trial of the same row until `stopNodeWorkers`. */
  async measure(row: Row, settings: Settings, asked: Workload, timing: Timing): Promise<Sample> {
    const workload =
      row.role === 'limit' ? { ...asked, processes: 1, tasks: asked.tasks * asked.processes } : asked;
    const trial = async (workers: WorkerProcess[], load: Workload, times: Timing) => {
      const servers = await this.servers.addresses(load);
      const job = {
        library: row.library,
        settings,
        workload: load,
        servers,
        namespace: `b${++this.#trials}:`,
      };
      return runTrial(job, workers, await this.servers.of(load.topology), times);
    };
    try {
      if (row.role !== 'redisson') {
        while (this.#nodes.length < workload.processes) this.#nodes.push(this.#startNode(row));
        const { sample, reusable } = await trial(this.#nodes, workload, timing);
        if (!reusable) await this.stopNodeWorkers();
        return sample;
      }
      while (this.#jvms.length < workload.processes) this.#jvms.push(startJvm());
      const jvms = this.#jvms.slice(0, workload.processes);
      const codePath = JSON.stringify([row.scenario, settings]);
      if (!this.#jvmsWarmFor.has(codePath)) {
        // Without contention, so that the JIT sees enough calls.
        const uncontended = { ...workload, names: 'distinct', body: 'none' } as const;
        await trial(jvms, uncontended, { warmupMs: 0, measureMs: this.#options.jvmWarmupMs });
        this.#jvmsWarmFor.add(codePath);
      }
      return (await trial(jvms, workload, { ...timing, warmupMs: timing.warmupMs * JVM_WARMUP_FACTOR }))
        .sample;
    } catch (error) {
      await (row.role === 'redisson' ? this.#stopJvms() : this.stopNodeWorkers());
      throw error;
    }
  }

  async stopNodeWorkers(): Promise<void> {
    await Promise.all(this.#nodes.splice(0).map((worker) => worker.stop()));
  }

  async stop(): Promise<void> {
    await Promise.all([this.stopNodeWorkers(), this.#stopJvms()]);
    await this.servers.stop();
  }

  async #stopJvms(): Promise<void> {
    this.#jvmsWarmFor.clear();
    await Promise.all(this.#jvms.splice(0).map((worker) => worker.stop()));
  }

  #startNode({ role, scenario, library }: Row): WorkerProcess {
    const { node, profileDir } = this.#options;
    const flags = ['--expose-gc', '--max-old-space-size=4096'];
    if (profileDir && role === 'redlatch') {
      const name = `${scenario}.${library}.${this.#nodes.length}.cpuprofile`;
      flags.push('--cpu-prof', `--cpu-prof-dir=${profileDir}`, `--cpu-prof-name=${name}`);
    }
    return new WorkerProcess(node, [...flags, WORKER]);
  }
}
