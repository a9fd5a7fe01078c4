import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.connector.datagen.source.GeneratorFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.types.RowKind;
import org.apache.iceberg.Schema;
import org.apache.iceberg.catalog.SupportsNamespaces;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.CatalogLoader;
import org.apache.iceberg.flink.FlinkSchemaUtil;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.FlinkSink;
import org.apache.iceberg.types.Types;

/**
 * A Flink job that upserts into db.upserts. Its arguments are a REST catalog's address, a number of events and a number of
 * keys. Event n sets the key n * 31 modulo that number to the version n, except that every eleventh deletes its key.
 *
 * <p>The job fails halfway, and Flink restores it from its last checkpoint after a pause. It prints one line once the table
 * exists, and at its end the number of times that it has come to the halfway event.
 */
public class Upserts {
  static final AtomicInteger HALFWAY = new AtomicInteger();

  public static void main(String[] arguments) throws Exception {
    var out = System.out;
    System.setOut(System.err);
    long events = Long.parseLong(arguments[1]);
    long keys = Long.parseLong(arguments[2]);
    var schema = new Schema(
        List.of(Types.NestedField.required(1, "key", Types.LongType.get()), Types.NestedField.optional(2, "version", Types.LongType.get())), Set.of(1));
    var name = TableIdentifier.of("db", "upserts");
    var loader = CatalogLoader.rest("lake", new org.apache.hadoop.conf.Configuration(), Map.of("uri", arguments[0]));
    var catalog = loader.loadCatalog();
    ((SupportsNamespaces) catalog).createNamespace(name.namespace());
    catalog.buildTable(name, schema).withProperty("write.upsert.enabled", "true").create();
    out.println("created");

    var settings = Configuration.fromMap(Map.of(
        "rest.bind-address", "127.0.0.1", "jobmanager.bind-host", "127.0.0.1", "taskmanager.bind-host", "127.0.0.1", "rest.bind-port", "0",
        "restart-strategy.type", "fixed-delay", "restart-strategy.fixed-delay.attempts", "1", "restart-strategy.fixed-delay.delay", "8 s",
        "execution.checkpointing.interval", "1 s"));
    var flink = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
    GeneratorFunction<Long, RowData> event = n -> {
      if (n == events / 2 && HALFWAY.incrementAndGet() == 1) {
        throw new IllegalStateException("the planned failure");
      }
      return GenericRowData.ofKind(n % 11 == 0 ? RowKind.DELETE : RowKind.INSERT, n * 31 % keys, n);
    };
    var source = new DataGeneratorSource<>(event, events, RateLimiterStrategy.perSecond(events / 30.0), InternalTypeInfo.of(FlinkSchemaUtil.convert(schema)));
    FlinkSink.forRowData(flink.fromSource(source, WatermarkStrategy.noWatermarks(), "events")).tableLoader(TableLoader.fromCatalog(loader, name)).append();
    flink.execute("upserts");
    out.println(HALFWAY.get());
    System.exit(0);
  }
}
