import type { Process } from '../world/process.js';
import { Link } from './link.js';
import type { Network } from './network.js';

const MAX_NOTICE_MS = 300;
const MAX_LATENESS_MS = 7000;

/** What a client does when it notices that a request or its reply was lost. */
type OnLoss = 'resend' | 'reject' | 'either';

/** Requests, replies and messages between one process and one server. */
export class Connection {
  readonly toServer: Link;
  readonly toClient: Link;

  constructor(
    private readonly network: Network,
    readonly host: Process,
  ) {
    this.toServer = new Link(network);
    this.toClient = new Link(network);
  }

  /**
   * Runs `serve` at the server, any number of times. The caller hears the result of the last run, and no run comes
   * after the promise has settled. Only `late-delivery` breaks those two rules.
   */
  request<T>(serve: () => T, onLoss: OnLoss): Promise<T> {
    const { network, host } = this;
    return new Promise((resolve, reject) => {
      const send = (): void => {
        if (this.toServer.send(arrive)) return;
        const noticeMs = lose();
        if (!network.strikes('late-delivery', 2)) return;
        const lateMs = noticeMs + network.random.between(1, MAX_LATENESS_MS);
        network.deliverAt(network.world.now + lateMs, () => {
          if (!host.alive) network.noteRequestOfKilled();
          execute();
        });
      };
      const execute = (): (() => void) => {
        try {
          const result = serve();
          return () => resolve(result);
        } catch (error) {
          return () => reject(error instanceof Error ? error : new Error(String(error)));
        }
      };
      const arrive = (): void => {
        const settle = execute();
        if (onLoss !== 'reject' && network.strikes('repeat')) send();
        else if (!this.toClient.send(() => host.run(settle))) lose();
      };
      const lose = (): number => {
        const resends = onLoss === 'either' ? network.random.oneIn(2) : onLoss === 'resend';
        return this.noticeLoss(resends ? send : () => reject(new Error('Connection is closed.')));
      };
      send();
    });
  }

  /** Sends a message from the server. If it is lost, the client hears of a gap once the connection is back. */
  push(receive: () => void, onGap: () => void): void {
    const send = (): boolean => this.toClient.send(() => this.host.run(receive));
    if (!send()) this.noticeLoss(() => void this.request(() => undefined, 'resend').then(onGap));
    else if (this.network.strikes('repeat')) send();
  }

  /** Returns how long the client takes to notice. */
  private noticeLoss(callback: () => void): number {
    const { network } = this;
    const delayMs = network.random.between(1, MAX_NOTICE_MS);
    network.deliverAt(network.world.now + delayMs, () => this.host.run(callback));
    return delayMs;
  }
}
