import { fork } from 'node:child_process';
import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy } from '@redlatch/testing';
import type { FaultProxy, RedisServer } from '@redlatch/testing';
import { now } from '../history.js';
import type { Journal } from '../history.js';
import type { WorkerPlan } from '../plan.js';

/** The built file, also when this one runs from source. */
const WORKER_MAIN = join(__dirname, '../../dist/worker/main.js');

export type SharedPlan = Omit<WorkerPlan, 'id' | 'adapter' | 'routes'>;

/** A worker process and its replacements, which reach each server through a proxy of their own. */
export class Worker {
  /** Whether the present process has connected and begun to lock. */
  running = false;
  private generation = 0;
  private earlierAcquisitions = 0;
  private latestAcquisitions = 0;
  private child!: ChildProcess;
  private exited!: Promise<void>;
  private killedAs: 'fault' | 'hung' | undefined;

  private constructor(
    private readonly index: number,
    private readonly shared: SharedPlan,
    readonly links: Map<RedisServer, FaultProxy>,
    private readonly journal: Journal,
  ) {
    this.spawn();
  }

  static async start(
    index: number,
    shared: SharedPlan,
    servers: RedisServer[],
    journal: Journal,
  ): Promise<Worker> {
    const links = await Promise.all(
      servers.map(async (server) => [server, await startProxy(server)] as const),
    );
    return new Worker(index, shared, new Map(links), journal);
  }

  get id(): string {
    return `${this.adapter}-${this.index}.${this.generation}`;
  }

  get acquisitions(): number {
    return this.earlierAcquisitions + this.latestAcquisitions;
  }

  private get adapter(): WorkerPlan['adapter'] {
    return this.index % 2 === 0 ? 'ioredis' : 'node-redis';
  }

  async replace(): Promise<void> {
    await this.kill('fault');
    this.spawn();
  }

  async stopFor(ms: number): Promise<void> {
    const from = now();
    this.child.kill('SIGSTOP');
    await sleep(ms);
    this.child.kill('SIGCONT');
    this.journal.add({ type: 'stopped', worker: this.id, from, to: now() });
  }

  async finish(timeoutMs: number): Promise<void> {
    // A process that has crashed cannot be told; its exit is on record already.
    this.child.send('finish', () => {});
    const timer = setTimeout(() => void this.kill('hung'), timeoutMs);
    await this.exited;
    clearTimeout(timer);
  }

  async stop(): Promise<void> {
    await this.kill('fault');
    await Promise.all([...this.links.values()].map((proxy) => proxy.stop()));
  }

  private kill(reason: 'fault' | 'hung'): Promise<void> {
    this.killedAs = reason;
    this.child.kill('SIGKILL');
    return this.exited;
  }

  private spawn(): void {
    this.generation++;
    this.earlierAcquisitions = this.acquisitions;
    this.latestAcquisitions = 0;
    this.running = false;
    this.killedAs = undefined;

    const { id: worker, adapter } = this;
    const routes = Object.fromEntries(
      [...this.links].map(([server, { host, port }]) => [`${server.host}:${server.port}`, { host, port }]),
    );
    const plan: WorkerPlan = { ...this.shared, id: worker, adapter, routes };
    const child = fork(WORKER_MAIN, [JSON.stringify(plan)], {
      execArgv: ['--no-warnings'],
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    this.child = child;
    let output = '';
    child.stderr?.on('data', (chunk: Buffer) => (output += chunk.toString()));
    child.on('message', (count) => {
      this.running = true;
      this.latestAcquisitions = count as number;
    });
    this.exited = once(child, 'close').then(([code, signal]) => {
      const at = now();
      this.journal.add({ type: 'exit', worker, at, hung: this.killedAs === 'hung' });
      if (code === 0 || (this.killedAs && signal === 'SIGKILL')) return;
      this.journal.add({ type: 'error', worker, at, message: `crashed with ${code ?? signal}: ${output}` });
    });
  }
}
