export interface Event {
  readonly at: number;
  readonly run: () => void;
}

interface Queued extends Event {
  readonly serial: number;
}

function isBefore(a: Queued, b: Queued): boolean {
  return a.at < b.at || (a.at === b.at && a.serial < b.serial);
}

/** A binary heap. Events that are due at the same time leave in the order in which they came. */
export class EventQueue {
  private readonly heap: Queued[] = [];
  private serial = 0;

  push(at: number, run: () => void): void {
    const { heap } = this;
    const event = { at, run, serial: this.serial++ };
    let index = heap.length;
    while (index > 0) {
      const parent = (index - 1) >> 1;
      if (!isBefore(event, heap[parent] as Queued)) break;
      heap[index] = heap[parent] as Queued;
      index = parent;
    }
    heap[index] = event;
  }

  pop(): Event | undefined {
    const { heap } = this;
    const first = heap[0];
    const last = heap.pop();
    if (!last || last === first) return first;
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1] as Queued, heap[child] as Queued)) child++;
      if (!isBefore(heap[child] as Queued, last)) break;
      heap[index] = heap[child] as Queued;
      index = child;
    }
    heap[index] = last;
    return first;
  }
}
