import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.function.Supplier;
import org.redisson.api.RBucket;

/** Threads that keep adding one to a counter by GET and SET, which only the lock makes safe. */
final class Churn {
  /** Each as the JSON array [value written, fencing token]. */
  final Queue<String> turns = new ConcurrentLinkedQueue<>();

  private final List<Future<?>> tasks = new ArrayList<>();
  private volatile boolean stopped;

  void add(ExecutorService pool, Supplier<Mutex> mutexes, RBucket<String> counter, long holdMs, long restMs) {
    tasks.add(pool.submit(() -> {
      while (!stopped) {
        Mutex mutex = mutexes.get();
        long token = mutex.lock(0);
        String read = counter.get();
        long value = read == null ? 1 : Long.parseLong(read) + 1;
        Thread.sleep(holdMs);
        counter.set(Long.toString(value));
        turns.add("[" + value + "," + token + "]");
        mutex.unlock();
        Thread.sleep(restMs);
      }
      return null;
    }));
  }

  Queue<String> stop() throws Exception {
    stopped = true;
    for (Future<?> task : tasks) task.get();
    return turns;
  }
}
