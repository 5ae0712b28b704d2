import static java.util.concurrent.CompletableFuture.completedFuture;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Base64;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import org.HdrHistogram.ConcurrentHistogram;
import org.redisson.api.RBucket;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;

/** The counterpart of src/worker/cycles.ts. Times are microseconds on the monotonic clock. */
final class Cycles {
  private static final long NOT_WAITING = Long.MAX_VALUE;

  private final RedissonClient client;
  private final Worker.Job job;
  private final Worker.Workload workload;
  private final long from;
  private final long to;
  private final RBucket<String> sold;
  private final AtomicLongArray waitingSince;
  private final ConcurrentHistogram waits = new ConcurrentHistogram(TimeUnit.HOURS.toMicros(1), 3);
  private final Queue<long[]> sections = new ConcurrentLinkedQueue<>();
  private final AtomicLong cycles = new AtomicLong();
  private final AtomicLong nextName = new AtomicLong();
  private final AtomicInteger inside = new AtomicInteger();
  private final CompletableFuture<Void> failure = new CompletableFuture<>();

  Cycles(RedissonClient client, Worker.Job job, Worker.Window window) {
    this.client = client;
    this.job = job;
    workload = job.workload();
    from = now() + (window.from() - System.currentTimeMillis()) * 1000;
    to = from + (window.to() - window.from()) * 1000;
    sold = client.getBucket(job.namespace() + "sold:0");
    waitingSince = new AtomicLongArray(workload.tasks());
  }

  Map<String, Object> run() throws InterruptedException {
    var threads = new ThreadGroup("tasks");
    for (int index = 0; index < workload.tasks(); index++) {
      int task = index;
      waitingSince.set(task, NOT_WAITING);
      if (job.settings().async()) runAsync(task);
      else new Thread(threads, () -> runThread(task)).start();
    }
    TimeUnit.MICROSECONDS.sleep(from - now());
    long cpuBefore = cpuMicros();
    TimeUnit.MICROSECONDS.sleep(to - now());
    long cpu = cpuMicros() - cpuBefore;
    // Rethrows what a task threw.
    failure.getNow(null);
    do Thread.sleep(50);
    while (inside.get() > 0 && !failure.isDone());
    threads.interrupt();

    for (int task = 0; task < workload.tasks(); task++) {
      if (waitingSince.get(task) < to) waits.recordValue(to - waitingSince.get(task));
    }
    var buffer = ByteBuffer.allocate(waits.getNeededByteBufferCapacity());
    int length = waits.encodeIntoCompressedByteBuffer(buffer);
    String encoded = Base64.getEncoder().encodeToString(Arrays.copyOf(buffer.array(), length));
    return Map.of("cycles", cycles.get(), "cpuMicros", cpu, "waits", encoded, "sections", sections, "drained", true);
  }

  private void runThread(int task) {
    try {
      while (now() < to) {
        boolean shared = isRead();
        RLock lock = ask(task, shared);
        lock.lockInterruptibly();
        granted(task, shared).toCompletableFuture().join();
        lock.unlock();
        count();
      }
    } catch (InterruptedException | RuntimeException error) {
      failure.completeExceptionally(error);
    }
  }

  private void runAsync(int task) {
    if (now() >= to) return;
    boolean shared = isRead();
    RLock lock = ask(task, shared);
    lock.lockAsync(task)
        .thenCompose(locked -> granted(task, shared))
        .thenCompose(worked -> lock.unlockAsync(task))
        .whenComplete(
            (unlocked, error) -> {
              if (error != null) {
                failure.completeExceptionally(error);
                return;
              }
              count();
              runAsync(task);
            });
  }

  private boolean isRead() {
    return ThreadLocalRandom.current().nextDouble() < workload.readShare();
  }

  private RLock ask(int task, boolean shared) {
    waitingSince.set(task, now());
    String name = job.namespace() + (workload.names().equals("distinct") ? nextName.getAndIncrement() : 0);
    return switch (workload.kind()) {
      case "fair" -> client.getFairLock(name);
      case "read-write" ->
          shared ? client.getReadWriteLock(name).readLock() : client.getReadWriteLock(name).writeLock();
      default -> client.getLock(name);
    };
  }

  private CompletionStage<Void> granted(int task, boolean shared) {
    // Counted before the clock is read, so that the report cannot miss a task that got in just in time.
    inside.incrementAndGet();
    return work(task, shared).thenRun(inside::decrementAndGet);
  }

  private CompletionStage<Void> work(int task, boolean shared) {
    long entered = now();
    if (entered >= to) return completedFuture(null);
    long asked = waitingSince.getAndSet(task, NOT_WAITING);
    if (entered >= from) waits.recordValue(entered - asked);
    if (workload.body().equals("none")) return completedFuture(null);
    return sold.getAsync()
        .thenCompose(
            value ->
                shared
                    ? completedFuture(null)
                    : sold.setAsync(String.valueOf(value == null ? 1 : Long.parseLong(value) + 1)))
        .thenRun(() -> sections.add(new long[] {0, shared ? 1 : 0, entered, now()}));
  }

  private void count() {
    long time = now();
    if (time >= from && time < to) cycles.incrementAndGet();
  }

  private static long now() {
    return System.nanoTime() / 1000;
  }

  private static long cpuMicros() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1000;
  }
}
