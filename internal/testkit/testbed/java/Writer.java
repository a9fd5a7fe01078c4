import java.util.HashMap;
import java.util.Map;
import java.util.Scanner;
import java.util.UUID;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.SupportsNamespaces;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetWriter;
import org.apache.iceberg.io.DataWriter;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Types;

/**
 * Opens the catalog that its arguments describe: a name, and then settings as key=value. For each line "TABLE FIRST LAST"
 * of its input, it appends a file with those ids, and prints the table's metadata location.
 */
public class Writer {
  static final Schema SCHEMA = new Schema(
      Types.NestedField.optional(1, "id", Types.LongType.get()), Types.NestedField.optional(2, "note", Types.StringType.get()));

  public static void main(String[] arguments) throws Exception {
    var out = System.out;
    System.setOut(System.err);
    Map<String, String> settings = new HashMap<>();
    for (int i = 1; i < arguments.length; i++) {
      settings.put(arguments[i].split("=", 2)[0], arguments[i].split("=", 2)[1]);
    }
    var catalog = CatalogUtil.buildIcebergCatalog(arguments[0], settings, new Configuration());
    for (var in = new Scanner(System.in); in.hasNext(); ) {
      var name = TableIdentifier.parse(in.next());
      long first = in.nextLong();
      long last = in.nextLong();
      if (!((SupportsNamespaces) catalog).namespaceExists(name.namespace())) {
        ((SupportsNamespaces) catalog).createNamespace(name.namespace());
      }
      Table table = catalog.tableExists(name) ? catalog.loadTable(name) : catalog.buildTable(name, SCHEMA).withProperty("commit.retry.num-retries", "20").create();
      if (first <= last) {
        append(table, first, last);
      }
      out.println(((BaseTable) table).operations().current().metadataFileLocation());
    }
    System.exit(0);
  }

  static void append(Table table, long first, long last) throws Exception {
    var file = table.io().newOutputFile(table.locationProvider().newDataLocation(UUID.randomUUID() + ".parquet"));
    DataWriter<Record> writer = Parquet.writeData(file).forTable(table).createWriterFunc(GenericParquetWriter::create).build();
    try (writer) {
      for (long id = first; id <= last; id++) {
        writer.write(GenericRecord.create(table.schema()).copy("id", id, "note", "row " + id));
      }
    }
    table.newAppend().appendFile(writer.toDataFile()).commit();
  }
}
