import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findRedis } from './binary.js';
import { createCertificate, TLS_ARGS } from './certificate.js';
import { sendCommand } from './command.js';
import { HOST, reservePort, type PortReservation } from './ports.js';
import { reapAtExit } from './reaper.js';
import { RedisProcess, type Launch } from './redis-process.js';

export interface RedisOptions {
  /** More command-line arguments, such as `['--maxmemory', '2mb']`. They win over the defaults. */
  args?: string[];
  password?: string;
  /** Speak TLS only, with a new self-signed certificate. Needs `openssl` on PATH. */
  tls?: boolean;
}

export interface RedisServer extends AsyncDisposable {
  readonly host: string;
  readonly port: number;
  /** `redis://` or `rediss://`, with the password. */
  readonly url: string;
  readonly pid: number;
  /** The PEM certificate to trust, when started with `tls`. */
  readonly tlsCa?: string | undefined;
  readonly state: 'running' | 'paused' | 'down';
  /** One command, on a new connection to database 0. Replies are RESP2: strings, numbers, null and arrays. */
  command(...args: string[]): Promise<unknown>;
  /** SIGKILL. */
  kill(): Promise<void>;
  /** Kills the server if it is up and starts it on the same port: empty, or with every write that it acknowledged. */
  restart(options?: { keepData?: boolean }): Promise<void>;
  /** SIGSTOP. */
  pause(): void;
  resume(): void;
  /** Ends the server for good and removes its files. */
  stop(): Promise<void>;
}

interface NodeOptions extends RedisOptions {
  /** Lines of the configuration file. Unlike arguments, Sentinel can rewrite them, so a role survives a restart. */
  config?: string[];
  sentinel?: boolean;
}

// The append-only file, never synced, costs little and lets `keepData` work after SIGKILL.
const DATA_ARGS = ['--appendonly', 'yes', '--appendfsync', 'no', '--repl-diskless-sync-delay', '0'];

/** Starts a throwaway Redis on loopback. It ends with this process at the latest. */
export function startRedis(options: RedisOptions = {}): Promise<RedisServer> {
  return startNode(options);
}

export async function startNode(options: NodeOptions): Promise<RedisServer> {
  const { args = [], password, tls = false, config = [], sentinel = false } = options;
  const binary = await findRedis();
  const reservation = await reservePort();
  const folder = await mkdtemp(join(tmpdir(), 'redlatch-redis-'));
  const port = String(reservation.port);
  const launch: Launch = {
    binary,
    folder,
    sentinel,
    configFile: join(folder, 'redis.conf'),
    args: [
      ...(tls ? ['--port', '0', '--tls-port', port, ...TLS_ARGS] : ['--port', port]),
      ...(sentinel ? [] : DATA_ARGS),
      ...args,
    ],
  };
  const server = new Server(launch, reservation, password);
  try {
    // In the file, the password is neither shown by `ps` nor mistaken for an option.
    const auth = password === undefined ? [] : [`requirepass ${quote(password)}`];
    await writeFile(launch.configFile, [...auth, ...config, ''].join('\n'));
    if (tls) server.tlsCa = await createCertificate(folder);
    await server.restart();
    return server;
  } catch (error) {
    await server.stop();
    throw error;
  }
}

class Server implements RedisServer {
  readonly host = HOST;
  readonly port: number;
  tlsCa: string | undefined;
  #process: RedisProcess | undefined;
  #paused = false;
  #stopped = false;
  readonly #launch: Launch;
  readonly #password: string | undefined;
  readonly #release: () => void;

  constructor(launch: Launch, reservation: PortReservation, password: string | undefined) {
    const spareFolder = reapAtExit(launch.folder);
    this.port = reservation.port;
    this.#launch = launch;
    this.#password = password;
    this.#release = () => {
      spareFolder();
      reservation.release();
    };
  }

  get url(): string {
    const auth = this.#password === undefined ? '' : `:${encodeURIComponent(this.#password)}@`;
    return `${this.tlsCa ? 'rediss' : 'redis'}://${auth}${this.host}:${this.port}`;
  }

  get pid(): number {
    return this.#process?.getPid() as number;
  }

  get state(): RedisServer['state'] {
    if (!this.#process?.isAlive || !this.#process.isInstanceReady) return 'down';
    return this.#paused ? 'paused' : 'running';
  }

  command(...args: string[]): Promise<unknown> {
    return sendCommand(
      { host: this.host, port: this.port, password: this.#password, tlsCa: this.tlsCa },
      args,
    );
  }

  async kill(): Promise<void> {
    await this.#process?.kill();
  }

  async restart({ keepData = false } = {}): Promise<void> {
    await this.kill();
    if (!keepData && !this.#stopped) await removeData(this.#launch.folder);
    if (this.#stopped)
      throw new Error('A stopped server cannot restart. Use kill() to take one down for a while.');
    this.#paused = false;
    this.#process = new RedisProcess(this.#launch);
    await this.#process.run();
  }

  pause(): void {
    this.#paused = true;
    this.#process?.signal('SIGSTOP');
  }

  resume(): void {
    this.#paused = false;
    this.#process?.signal('SIGCONT');
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.kill();
    await rm(this.#launch.folder, { recursive: true, force: true, maxRetries: 5 });
    this.#release();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }
}

/** Leaves the files that give a node its identity in a Cluster or a Sentinel set. */
async function removeData(folder: string): Promise<void> {
  const data = (await readdir(folder)).filter((name) => /^appendonly|\.rdb$/.test(name));
  await Promise.all(
    data.map((name) => rm(join(folder, name), { recursive: true, force: true, maxRetries: 5 })),
  );
}

function quote(text: string): string {
  return `"${Buffer.from(text).toString('hex').replaceAll(/../g, '\\x$&')}"`;
}
