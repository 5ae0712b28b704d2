import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.function.BiPredicate;
import java.util.function.ToLongFunction;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.core.script.RedisScript;
import redis.clients.jedis.JedisPooled;
import redis.clients.jedis.params.SetParams;

/** The lock that teams write by hand: SET NX PX, a sleep between attempts, and compare-and-delete. */
record SetNxMutex(String token, BiPredicate<String, Long> set, ToLongFunction<String> delete) implements Mutex {
  private static final long DEFAULT_LEASE_MS = 30_000;
  private static final String DELETE =
      "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";

  static Mutex on(JedisPooled jedis, String key) {
    return new SetNxMutex(
        UUID.randomUUID().toString(),
        (token, ms) -> jedis.set(key, token, SetParams.setParams().nx().px(ms)) != null,
        token -> (Long) jedis.eval(DELETE, 1, key, token));
  }

  static Mutex on(StringRedisTemplate spring, String key) {
    return new SetNxMutex(
        UUID.randomUUID().toString(),
        (token, ms) -> spring.opsForValue().setIfAbsent(key, token, Duration.ofMillis(ms)),
        token -> spring.execute(RedisScript.of(DELETE, Long.class), List.of(key), token));
  }

  @Override
  public long lock(long leaseMs) throws InterruptedException {
    while (!set.test(token, leaseMs > 0 ? leaseMs : DEFAULT_LEASE_MS)) Thread.sleep(50);
    return 0;
  }

  @Override
  public boolean tryLock() {
    return set.test(token, DEFAULT_LEASE_MS);
  }

  @Override
  public void unlock() {
    if (delete.applyAsLong(token) == 0) throw new IllegalMonitorStateException("not the holder");
  }
}
