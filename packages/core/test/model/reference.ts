/** What the manual promises, with no Redis and no time in it. */

export interface Request {
  readonly label: string;
  readonly names: string[];
  readonly mode: 'exclusive' | 'read' | 'permits';
  readonly permits: number;
  readonly owner: string | undefined;
}

export interface Rules {
  /** `loose` allows any order, `arrival` only one, and `alternate` puts all waiting readers behind one writer. */
  readonly order: 'loose' | 'arrival' | 'alternate';
  readonly permits: number;
}

const overlap = (a: Request, b: Request) => a.names.some((name) => b.names.includes(name));
const sameOwner = (a: Request, b: Request) => a.owner !== undefined && a.owner === b.owner;

export class Reference {
  holders: Request[] = [];
  waiters: Request[] = [];

  constructor(readonly rules: Rules) {}

  /** The caller's own holds on `name`, which it re-enters. */
  reentered(request: Request, name = request.names[0]): Request[] {
    if (request.mode === 'permits') return [];
    return this.holders.filter((holder) => sameOwner(holder, request) && holder.names.includes(name));
  }

  fits(request: Request, ignored: Request[] = []): boolean {
    if (request.mode === 'permits') {
      return [...this.holders, request].reduce((sum, { permits }) => sum + permits, 0) <= this.rules.permits;
    }
    return this.holders
      .filter(
        (holder) => overlap(holder, request) && !sameOwner(holder, request) && !ignored.includes(holder),
      )
      .every((holder) => holder.mode === 'read' && request.mode === 'read');
  }

  /** What may come of one attempt. */
  outcomes(request: Request): string[] {
    const own = this.reentered(request);
    if (request.mode === 'exclusive' && own.length > 0 && own.every(({ mode }) => mode === 'read')) {
      return ['LockDeadlockError'];
    }
    if (request.names.every((name) => this.reentered(request, name).length > 0)) return ['granted'];
    if (!this.fits(request)) return ['busy'];
    if (!this.waiters.some((waiter) => overlap(waiter, request))) return ['granted'];
    // A multi-lock that waits takes its free names now and then.
    return this.rules.order === 'loose' ? ['granted', 'busy'] : ['busy'];
  }

  join(request: Request): void {
    const { order } = this.rules;
    const isWriting = this.holders.some(({ mode }) => mode === 'exclusive');
    const place =
      order === 'alternate' && request.mode === 'read' ? (isWriting ? 0 : 1) : this.waiters.length;
    this.waiters.splice(place, 0, request);
  }

  /** The waiters that may be granted now. While there is one, the lock must not rest. */
  due(): Request[] {
    const candidates = this.rules.order === 'loose' ? this.waiters : this.waiters.slice(0, 1);
    return candidates.filter((waiter) => this.fits(waiter));
  }

  grant(request: Request): void {
    this.remove(request);
    this.holders.push(request);
  }

  remove(request: Request): void {
    this.holders = this.holders.filter((holder) => holder !== request);
    this.waiters = this.waiters.filter((waiter) => waiter !== request);
  }
}
