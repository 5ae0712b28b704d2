/** Counts work in progress, so that `close()` can wait for it. */
export class WaitGroup {
  private count = 0;
  private onIdle: (() => void) | undefined;

  begin(): void {
    this.count++;
  }

  end(): void {
    if (--this.count === 0) this.onIdle?.();
  }

  async idle(): Promise<void> {
    while (this.count > 0) await new Promise<void>((resolve) => (this.onIdle = resolve));
  }
}
