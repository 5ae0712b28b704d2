/** Collects times by title, and prints them after the file's tests. They are reported, never asserted. */
export function figures(): (title: string, ...ms: number[]) => void {
  const samples = new Map<string, number[]>();
  afterAll(() => {
    for (const [title, times] of samples) {
      times.sort((a, b) => a - b);
      const [median, worst] = [times[times.length >> 1], times.at(-1)!].map((ms) => ms.toFixed(1));
      process.stdout.write(`${title}: median ${median} ms, worst ${worst} ms, of ${times.length}\n`);
    }
  });
  return (title, ...ms) => samples.set(title, [...(samples.get(title) ?? []), ...ms]);
}
