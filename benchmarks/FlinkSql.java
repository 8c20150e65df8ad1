import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/**
 * The ticks rule in Flink SQL. Reads lines of "id,price,microseconds", and is run and timed as Flink.java is.
 * Prints "id,microseconds,high,low,recovered" for each match.
 */
public class FlinkSql {
    // Flink has no PREV. The row before is the last with this label, or else the last with the label before it.
    static final String QUERY = """
        SELECT * FROM tick MATCH_RECOGNIZE (
            PARTITION BY id ORDER BY rowtime
            MEASURES e.micros AS ended, s.price AS high, LAST(down.price) AS low, LAST(up.price) AS recovered
            AFTER MATCH SKIP PAST LAST ROW
            PATTERN (s down+ up+ e)
            DEFINE
                down AS (LAST(down.price, 1) IS NULL AND down.price < s.price) OR down.price < LAST(down.price, 1),
                up AS (LAST(up.price, 1) IS NULL AND up.price > LAST(down.price)) OR up.price > LAST(up.price, 1),
                e AS e.price <= LAST(up.price))
        """;

    public static class Tick {
        public String id;
        public Integer price; // With an int, the planner takes LAST(price, 1) IS NULL to be always false.
        public long micros;
    }

    static class Parse implements MapFunction<String, Tick> {
        @Override
        public Tick map(String line) {
            if (Flink.firstRead == 0) {
                Flink.firstRead = System.nanoTime();
            }
            String[] cells = line.split(",");
            Tick tick = new Tick();
            tick.id = cells[0];
            tick.price = Integer.parseInt(cells[1]);
            tick.micros = Long.parseLong(cells[2]);
            return tick;
        }
    }

    public static void main(String[] arguments) throws Exception {
        for (String path : arguments) {
            Flink.firstRead = 0;
            detect(path);
            System.out.println((Flink.lastMatch - Flink.firstRead) / 1e9 + "\n");
        }
    }

    static void detect(String path) throws Exception {
        StreamExecutionEnvironment environment = Flink.environment();
        DataStream<Tick> ticks = Flink.lines(environment, path)
            .map(new Parse())
            .assignTimestampsAndWatermarks(
                WatermarkStrategy.<Tick>forMonotonousTimestamps().withTimestampAssigner((tick, t) -> tick.micros / 1000));
        StreamTableEnvironment tables = StreamTableEnvironment.create(environment);
        Schema schema = Schema.newBuilder()
            .columnByMetadata("rowtime", "TIMESTAMP_LTZ(3)")
            .watermark("rowtime", "SOURCE_WATERMARK()")
            .build();
        tables.createTemporaryView("tick", ticks, schema);
        tables.toDataStream(tables.sqlQuery(QUERY))
            .map(match -> {
                Flink.lastMatch = System.nanoTime();
                return match.getField(0) + "," + match.getField(1) + "," + match.getField(2) + ","
                    + match.getField(3) + "," + match.getField(4);
            }, Types.STRING)
            .print();
        environment.execute();
    }
}
