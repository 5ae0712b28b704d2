import type { ChildProcess } from 'node:child_process';
import type { Socket } from 'node:net';
import { RedisInstance } from 'redis-memory-server';
import { HOST } from './ports.js';
import { reapAtExit } from './reaper.js';

export interface Launch {
  readonly binary: string;
  readonly folder: string;
  readonly configFile: string;
  readonly args: string[];
  readonly sentinel: boolean;
}

/**
 * One run of a server. redis-memory-server spawns it and reads its log for readiness and failure. It is extended where
 * it cannot serve: it passes no configuration file and does not know a Sentinel's log, and its clean-up process leaves
 * paused servers and data folders behind.
 */
export class RedisProcess extends RedisInstance {
  private log = '';
  private exited: Promise<void> = Promise.resolve();

  constructor(private readonly launch: Launch) {
    super({ instance: { ip: HOST, args: launch.args }, spawn: { cwd: launch.folder } });
  }

  override prepareCommandArgs(): string[] {
    const { configFile, sentinel, args } = this.launch;
    return [configFile, ...(sentinel ? ['--sentinel', '--bind', HOST, ...args] : super.prepareCommandArgs())];
  }

  override stdoutHandler(message: string | Buffer): void {
    if (this.isInstanceReady) return;
    this.log += message.toString();
    if (this.launch.sentinel && this.log.includes('+monitor')) this.instanceReady();
    else super.stdoutHandler(message);
  }

  override stderrHandler(message: string | Buffer): void {
    this.stdoutHandler(message);
  }

  override async run(): Promise<this> {
    const outcome = new Promise<boolean>((resolve) => {
      this.instanceReady = () => resolve(true);
      this.instanceFailed = () => resolve(false);
    });
    const child = (this.childProcess = this._launchRedisServer(this.launch.binary));
    const spare = reapAtExit(child.pid as number);
    child.once('exit', spare);
    this.exited = new Promise((resolve) => child.once('close', () => resolve()));

    this.isInstanceReady = await outcome;
    if (!this.isInstanceReady) {
      await this.kill();
      throw new Error(`${this.launch.binary} did not start:\n${this.log.slice(-1000).trim()}`);
    }
    // A server that a test forgot to stop does not keep the test alive; the reaper ends it.
    for (const handle of handlesOf(child)) handle.unref();
    return this;
  }

  get isAlive(): boolean {
    return this.childProcess?.exitCode === null && this.childProcess.signalCode === null;
  }

  signal(signal: NodeJS.Signals): void {
    this.childProcess?.kill(signal);
  }

  override async kill(): Promise<this> {
    if (this.childProcess) for (const handle of handlesOf(this.childProcess)) handle.ref();
    this.signal('SIGKILL');
    await this.exited;
    return this;
  }
}

function handlesOf(child: ChildProcess): (ChildProcess | Socket)[] {
  return [child, ...(child.stdio as (Socket | null)[]).filter((pipe) => pipe !== null)];
}
