import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.List;
import java.util.Map;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;

/** The counterpart of src/worker/main.ts, for Redisson. */
public final class Worker {
  record Address(String host, int port) {}

  record Settings(boolean async) {}

  record Workload(String kind, int tasks, String names, String body, double readShare) {}

  record Job(Settings settings, Workload workload, List<Address> servers, String namespace) {}

  record Window(long from, long to) {}

  record Request(Job job, Window window) {}

  public static void main(String[] args) {
    try {
      serve();
      System.exit(0);
    } catch (Exception error) {
      // Netty's threads would keep the JVM alive.
      error.printStackTrace();
      System.exit(1);
    }
  }

  private static void serve() throws Exception {
    var gson = new Gson();
    var input = new BufferedReader(new InputStreamReader(System.in));
    Job job = null;
    RedissonClient client = null;
    for (String line; (line = input.readLine()) != null; ) {
      var request = gson.fromJson(line, Request.class);
      Object reply = Map.of();
      if (request.job() != null) {
        job = request.job();
        client = connect(job.servers().get(0));
      } else {
        reply = new Cycles(client, job, request.window()).run();
        // The JVM stays, warm, for later runs; nothing of this one may.
        client.shutdown();
      }
      System.out.println(gson.toJson(reply));
    }
  }

  private static RedissonClient connect(Address server) {
    var config = new Config().setCodec(StringCodec.INSTANCE).setCheckLockSyncedSlaves(false);
    config.useSingleServer().setAddress("redis://" + server.host() + ":" + server.port());
    return Redisson.create(config);
  }
}
