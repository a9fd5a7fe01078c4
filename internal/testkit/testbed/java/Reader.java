import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.ManifestFiles;
import org.apache.iceberg.MetricsConfig;
import org.apache.iceberg.StaticTableOperations;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.data.GenericDeleteFilter;
import org.apache.iceberg.data.IdentityPartitionConverters;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetReaders;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.mapping.NameMappingParser;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.TypeUtil;
import org.apache.iceberg.util.ByteBuffers;
import org.apache.iceberg.util.JsonUtil;
import org.apache.iceberg.util.PartitionUtil;

/** For each metadata file named on a line of its input, prints a line of JSON: the table as Iceberg's Java library reads it. */
public class Reader {
  public static void main(String[] arguments) throws Exception {
    var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    // Log4j would write between the answers.
    System.setOut(System.err);
    var configuration = new Configuration();
    // Tests rewrite files in place, which would fail Hadoop's own checksums.
    configuration.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    var files = new HadoopFileIO(configuration);
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String location = in.readLine(); location != null; location = in.readLine()) {
      Object answer;
      try {
        answer = describe(new BaseTable(new StaticTableOperations(location, files), "table"));
      } catch (Throwable failure) {
        answer = Map.of("error", failure.toString());
      }
      out.println(JsonUtil.mapper().writeValueAsString(answer));
    }
    System.exit(0);
  }

  static Map<String, Object> describe(Table table) throws Exception {
    List<String> rows = new ArrayList<>();
    List<String> statistics = new ArrayList<>();
    if (table.currentSnapshot() != null) {
      for (var manifest : table.currentSnapshot().dataManifests(table.io())) {
        // With no specs given, it parses the schema in the manifest's header.
        ManifestFiles.read(manifest, table.io(), null).close();
      }
      try (var tasks = table.newScan().planFiles()) {
        for (FileScanTask task : tasks) {
          read(table, task, rows);
        }
      }
      table.statisticsFiles().stream()
          .filter(file -> file.snapshotId() == table.currentSnapshot().snapshotId())
          .forEach(file -> statistics.add(file.path()));
    }
    rows.sort(null);
    Map<String, String> modes = new TreeMap<>();
    var metrics = MetricsConfig.forTable(table);
    TypeUtil.indexById(table.schema().asStruct()).forEach((id, field) -> {
      if (field.type().isPrimitiveType()) {
        modes.put(id.toString(), metrics.columnMode(table.schema().findColumnName(id)).toString());
      }
    });
    return Map.of("rows", rows, "statistics", statistics, "metricsModes", modes);
  }

  static void read(Table table, FileScanTask task, List<String> rows) throws Exception {
    var filter = new GenericDeleteFilter(table.io(), task, table.schema(), table.schema());
    var constants = PartitionUtil.constantsMap(task, IdentityPartitionConverters::convertConstant);
    var builder = Parquet.read(table.io().newInputFile(task.file().location()))
        .project(filter.requiredSchema())
        .createReaderFunc(stored -> GenericParquetReaders.buildReader(filter.requiredSchema(), stored, constants));
    String mapping = table.properties().get(TableProperties.DEFAULT_NAME_MAPPING);
    if (mapping != null) {
      builder.withNameMapping(NameMappingParser.fromJson(mapping));
    }
    try (CloseableIterable<Record> records = filter.filter(builder.build())) {
      records.forEach(record -> rows.add(spell(record, table.schema().columns().size())));
    }
  }

  static String spell(StructLike struct, int columns) {
    return IntStream.range(0, columns).mapToObj(i -> spell(struct.get(i, Object.class))).toList().toString();
  }

  /** Two values are spelled alike only if they are the same. */
  static String spell(Object value) {
    if (value instanceof StructLike struct) {
      return spell(struct, struct.size());
    } else if (value instanceof List<?> list) {
      return list.stream().map(Reader::spell).toList().toString();
    } else if (value instanceof Map<?, ?> map) {
      return map.entrySet().stream().map(entry -> spell(entry.getKey()) + "=" + spell(entry.getValue())).toList().toString();
    } else if (value instanceof ByteBuffer buffer) {
      return spell(ByteBuffers.toByteArray(buffer));
    } else if (value instanceof byte[] bytes) {
      return "bytes:" + Base64.getEncoder().encodeToString(bytes);
    }
    return value instanceof CharSequence ? "\"" + value + "\"" : String.valueOf(value);
  }
}
