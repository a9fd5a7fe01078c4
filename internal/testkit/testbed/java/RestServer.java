import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

/** Serves Apache Iceberg's own REST servlet on loopback, over a JDBC catalog in the given folder, until its input ends. */
public class RestServer {
  public static void main(String[] arguments) throws Exception {
    var out = System.out;
    // Log4j would write before the port.
    System.setOut(System.err);
    Map<String, String> properties = new HashMap<>(Map.of(
        "type", "jdbc",
        "uri", "jdbc:sqlite:" + arguments[0] + "/catalog.db?synchronous=off&case_sensitive_like=true",
        "clients", "1",
        "warehouse", "file://" + arguments[0] + "/warehouse"));
    for (int i = 1; i < arguments.length; i++) {
      properties.put(arguments[i].split("=", 2)[0], arguments[i].split("=", 2)[1]);
    }
    var adapter = new RESTCatalogAdapter(CatalogUtil.buildIcebergCatalog("lake", properties, new Configuration()));
    var handler = new ServletContextHandler();
    handler.addServlet(new ServletHolder(new RESTCatalogServlet(adapter)), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", 0));
    server.setHandler(handler);
    server.start();
    out.println(((ServerConnector) server.getConnectors()[0]).getLocalPort());
    System.in.readAllBytes();
    System.exit(0);
  }
}
