import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URI;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;
import org.redisson.config.ShardedSubscriptionMode;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.jedis.JedisClientConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;
import redis.clients.jedis.JedisPooled;

/** The Java peer. test/support/peer.ts describes its requests and replies. */
public final class Driver {
  /** Redisson's locks belong to a thread, so each name has one that these verbs run on. */
  private static final Set<String> OWNER_VERBS = Set.of("lock", "tryLock", "unlock");

  /** By default the clients give up after 2 or 3 s, and Redisson then sends its acquire again, which re-enters. */
  private static final int TIMEOUT_MS = 30_000;

  private final ExecutorService pool = Executors.newCachedThreadPool();
  private final Map<String, ExecutorService> owners = new ConcurrentHashMap<>();
  private final Map<String, Thread> threads = new ConcurrentHashMap<>();
  private final Map<String, Mutex> mutexes = new ConcurrentHashMap<>();
  private final Map<String, Churn> churns = new ConcurrentHashMap<>();
  private final RedissonClient redisson;
  private final URI server;
  private JedisPooled jedis;
  private StringRedisTemplate spring;

  /** `mode` is "single", or the sharded subscription mode of a Cluster. */
  private Driver(String url, String mode, long watchdogMs) {
    Config config = new Config().setLockWatchdogTimeout(watchdogMs);
    if (mode.equals("single")) {
      config.useSingleServer().setAddress(url).setTimeout(TIMEOUT_MS).setConnectionMinimumIdleSize(2);
    } else {
      config.useClusterServers().addNodeAddress(url).setTimeout(TIMEOUT_MS)
          .setMasterConnectionMinimumIdleSize(2).setSlaveConnectionMinimumIdleSize(2)
          .setShardedSubscriptionMode(ShardedSubscriptionMode.valueOf(mode));
    }
    redisson = Redisson.create(config);
    server = URI.create(url);
  }

  public static void main(String[] args) throws Exception {
    try {
      Driver driver = new Driver(args[0], args[1], Long.parseLong(args[2]));
      new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines().forEach(driver::accept);
    } catch (RuntimeException error) {
      error.printStackTrace();
    }
    System.exit(1);
  }

  private void accept(String line) {
    String[] fields = line.split("\t");
    String id = fields[0], verb = fields[1], library = fields[2], name = fields[3];
    long[] numbers = Arrays.stream(fields).skip(4).mapToLong(Long::parseLong).toArray();
    ExecutorService executor =
        OWNER_VERBS.contains(verb) ? owners.computeIfAbsent(name, key -> Executors.newSingleThreadExecutor()) : pool;
    executor.execute(() -> {
      try {
        System.out.println(id + "\tok\t" + run(verb, library, name, numbers));
      } catch (Exception error) {
        System.out.println(id + "\terror\t" + error.toString().replaceAll("\\s", " "));
      }
    });
  }

  private Object run(String verb, String library, String name, long[] numbers) throws Exception {
    return switch (verb) {
      case "ready" -> '"' + Redisson.class.getPackage().getImplementationVersion() + '"';
      case "lock" -> owned(library, name).lock(numbers[0]);
      case "tryLock" -> owned(library, name).tryLock();
      case "unlock" -> {
        owned(library, name).unlock();
        yield null;
      }
      case "forceUnlock" -> redisson.getLock(name).forceUnlock();
      case "isLocked" -> redisson.getLock(name).isLocked();
      case "remainTimeToLive" -> redisson.getLock(name).remainTimeToLive();
      case "isAsleep" -> isAsleep(threads.get(name));
      case "churn" -> {
        Churn churn = churns.computeIfAbsent(name, key -> new Churn());
        for (int task = 0; task < numbers[0]; task++) {
          var counter = redisson.<String>getBucket(name + ":counter", StringCodec.INSTANCE);
          churn.add(pool, () -> open(library, name), counter, numbers[1], numbers[2]);
        }
        yield null;
      }
      case "turns" -> churns.get(name).turns.size();
      case "stop" -> churns.remove(name).stop();
      default -> throw new IllegalArgumentException("Unknown verb " + verb);
    };
  }

  /** Redisson sleeps on a semaphore once it has subscribed and been refused again. */
  private static boolean isAsleep(Thread thread) {
    return thread != null
        && Arrays.stream(thread.getStackTrace()).anyMatch(frame -> frame.getClassName().equals(Semaphore.class.getName()));
  }

  private Mutex owned(String library, String name) {
    threads.put(name, Thread.currentThread());
    return mutexes.computeIfAbsent(library + " " + name, key -> open(library, name));
  }

  private synchronized Mutex open(String library, String name) {
    return switch (library) {
      case "redisson" -> new RedissonMutex(redisson.getLock(name));
      case "fenced" -> new RedissonMutex(redisson.getFencedLock(name));
      case "fair" -> new RedissonMutex(redisson.getFairLock(name));
      case "write" -> new RedissonMutex(redisson.getReadWriteLock(name).writeLock());
      case "jedis" -> SetNxMutex.on(jedis == null ? jedis = new JedisPooled(server, TIMEOUT_MS) : jedis, name);
      case "spring" -> SetNxMutex.on(spring == null ? spring = connectSpring() : spring, name);
      default -> throw new IllegalArgumentException("Unknown library " + library);
    };
  }

  private StringRedisTemplate connectSpring() {
    var timeout = Duration.ofMillis(TIMEOUT_MS);
    var factory = new JedisConnectionFactory(
        new RedisStandaloneConfiguration(server.getHost(), server.getPort()),
        JedisClientConfiguration.builder().connectTimeout(timeout).readTimeout(timeout).build());
    factory.afterPropertiesSet();
    return new StringRedisTemplate(factory);
  }
}
