import type { Runtime } from './runtime/runtime.js';

/** One EVAL or EVALSHA. The script's reply is always one string. */
export interface ScriptCall {
  readonly command: 'EVAL' | 'EVALSHA';
  /** The source for EVAL, its SHA-1 for EVALSHA. */
  readonly script: string;
  /** At least one, without the client's key prefix. In a Cluster the first one routes the call. */
  readonly keys: string[];
  readonly args: string[];
}

/**
 * What Redlatch needs from a Redis client. An adapter holds no locking logic and no state of its own, so any
 * number of lock clients can share it. It never closes, reconfigures or blocks the user's client.
 *
 * Failures reject with an error whose message is the server's or the client's own; no method throws.
 */
export interface RedisAdapter {
  readonly topology: 'standalone' | 'sentinel' | 'cluster';
  /** What the client puts before every key; empty if nothing. */
  readonly keyPrefix: string;
  /** Names the server in errors, such as `10.0.0.1:6379`. Never holds a password. */
  readonly address: string;
  /** Set by a server that runs on a clock of its own. Default: Node's time, timers and randomness. */
  readonly runtime?: Runtime;
  /** True once the client has been closed or has given up reconnecting. False before its first connection. */
  isClosed(): boolean;
  /** Runs a script on the primary, over the user's connection. The client may resend it. */
  run(call: ScriptCall): Promise<string>;
  /** Yields the keys that match a glob, from every primary. Neither the glob nor the keys carry `keyPrefix`. */
  scan(glob: string): AsyncIterable<string[]>;
  openSubscriber(listener: SubscriberListener): Subscriber;
  openConfirmer(): Confirmer;
}

export interface SubscriberListener {
  onMessage(channel: string, message: string): void;
  /** The subscriptions are in force again after a gap in which messages may have been lost. */
  onResubscribed(): void;
}

/** A connection of its own, which reconnects by itself and ends when the user's client does. */
export interface Subscriber {
  /**
   * Resolves once the server has confirmed. `keyPrefix` never applies to channels. With `sharded`, a Cluster
   * adapter also hears SPUBLISH on the channel, where the server has it.
   */
  subscribe(channel: string, sharded: boolean): Promise<void>;
  unsubscribe(channel: string, sharded: boolean): Promise<void>;
  close(): void;
}

export interface Confirmation {
  readonly reply: string;
  /** WAIT's answer, or the error with which the server refused WAIT. 0 when none was asked for. */
  readonly acknowledged: number | Error;
}

/** Connections of its own, because WAIT blocks whatever is queued behind it. They end with the user's client. */
export interface Confirmer {
  /**
   * Runs the script and then, unless `replicas` is 0, `WAIT replicas timeoutMs`. Both answers must come from one
   * unbroken connection to one server; if that is in doubt, it rejects. Calls to one server keep their order.
   * When a server falls silent or turns read-only, or WAIT falls short, later calls look for the primary anew.
   */
  run(call: ScriptCall, replicas: number, timeoutMs: number): Promise<Confirmation>;
  close(): void;
}
