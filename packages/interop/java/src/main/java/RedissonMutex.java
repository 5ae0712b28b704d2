import static java.util.concurrent.TimeUnit.MILLISECONDS;

import org.redisson.api.RFencedLock;
import org.redisson.api.RLock;

record RedissonMutex(RLock lock) implements Mutex {
  @Override
  public long lock(long leaseMs) {
    long lease = leaseMs > 0 ? leaseMs : -1;
    if (lock instanceof RFencedLock fenced) return fenced.lockAndGetToken(lease, MILLISECONDS);
    lock.lock(lease, MILLISECONDS);
    return 0;
  }

  @Override
  public boolean tryLock() {
    return lock.tryLock();
  }

  @Override
  public void unlock() {
    lock.unlock();
  }
}
