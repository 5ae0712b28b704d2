/**
 * Runs jobs one at a time. As in most queue libraries, a job runs in the async context of whoever found the queue
 * idle, who may be holding a lock, and no stack trace shows who awaits it.
 */
export class Queue {
  private readonly jobs: (() => Promise<void>)[] = [];
  private running = false;

  push<T>(job: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.jobs.push(() => job().then((value) => resolve(value), reject));
      if (!this.running) void this.drain();
    });
  }

  private async drain(): Promise<void> {
    this.running = true;
    for (let job = this.jobs.shift(); job; job = this.jobs.shift()) await job();
    this.running = false;
  }
}
