import java.lang.reflect.Method;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.DriverManager;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/**
 * Serves Hive's own metastore handler on loopback until its input ends. The arguments are a folder for the warehouse, Hive 4's
 * script for its schema, and the address of an empty database. Hive 3 comes with no script, and makes its schema itself.
 */
public class Metastore {
  static final String HIVE = "org.apache.hadoop.hive.metastore.";

  public static void main(String[] arguments) throws Exception {
    var out = System.out;
    System.setOut(System.err);
    var script = Path.of(arguments[1]);
    boolean four = Files.exists(script);
    var settings = MetastoreConf.newMetastoreConf();
    String database = arguments[2];
    settings.set("javax.jdo.option.ConnectionURL", database);
    settings.set("javax.jdo.option.ConnectionDriverName", DriverManager.getDriver(database).getClass().getName());
    settings.set("metastore.warehouse.dir", "file://" + arguments[0]);
    settings.set("metastore.expression.proxy", HIVE + "DefaultPartitionExpressionProxy");
    settings.set("metastore.task.threads.always", HIVE + "events.EventCleanerTask");
    settings.setBoolean("metastore.schema.verification", false);
    settings.setBoolean("datanucleus.schema.autoCreateAll", !four);
    if (four) {
      try (var connection = DriverManager.getConnection(database); var statement = connection.createStatement()) {
        String all = Files.readString(script).replaceAll("(?m)--.*$", "");
        for (String sql : database.contains("derby") ? all.split(";") : new String[] {all}) {
          if (!sql.isBlank()) {
            statement.execute(sql);
          }
        }
      }
    } else {
      method("txn.TxnDbUtil", "prepDb", Configuration.class).invoke(null, settings);
    }
    var base = Class.forName(HIVE + (four ? "HMSHandler" : "HiveMetaStore$HMSHandler")).getConstructor(String.class, Configuration.class);
    var proxy = method(four ? "HMSHandlerProxyFactory" : "RetryingHMSHandler", "getProxy", Configuration.class, IHMSHandler.class, boolean.class);
    var handler = (ThriftHiveMetastore.Iface) proxy.invoke(null, settings, base.newInstance("tests", settings), false);

    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", 0));
    var server = new TThreadPoolServer(new TThreadPoolServer.Args(socket).processor(new TSetIpAddressProcessor<>(handler)));
    new Thread(server::serve).start();
    out.println(socket.getServerSocket().getLocalPort());
    System.in.readAllBytes();
    Runtime.getRuntime().halt(0);
  }

  static Method method(String owner, String name, Class<?>... parameters) throws Exception {
    return Class.forName(HIVE + owner).getMethod(name, parameters);
  }
}
