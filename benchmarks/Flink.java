import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * The supply_chain rule in Flink CEP. Reads lines of "id,station,microseconds" from each file named, as a job of its own.
 * Prints "id,microseconds" for each match, then the seconds from the first line read to the last match, and an empty line.
 */
public class Flink {
    // The whole job runs in this JVM, so its tasks share these with main.
    static volatile long firstRead;
    static volatile long lastMatch;

    public static class Read {
        public String id;
        public String station;
        public long micros;
    }

    static class Parse implements MapFunction<String, Read> {
        @Override
        public Read map(String line) {
            if (firstRead == 0) {
                firstRead = System.nanoTime();
            }
            String[] cells = line.split(",");
            Read read = new Read();
            read.id = cells[0];
            read.station = cells[1];
            read.micros = Long.parseLong(cells[2]);
            return read;
        }
    }

    static SimpleCondition<Read> at(String station) {
        return SimpleCondition.of(read -> read.station.equals(station));
    }

    public static void main(String[] arguments) throws Exception {
        for (String path : arguments) {
            firstRead = 0;
            detect(path);
            System.out.println((lastMatch - firstRead) / 1e9 + "\n");
        }
    }

    static StreamExecutionEnvironment environment() {
        Configuration configuration = new Configuration();
        for (String key : new String[] {
            "jobmanager.bind-host", "jobmanager.rpc.address", "taskmanager.bind-host", "taskmanager.host",
            "rest.bind-address", "rest.address"
        }) {
            configuration.setString(key, "127.0.0.1");
        }
        configuration.setString("rest.bind-port", "0");
        StreamExecutionEnvironment environment = StreamExecutionEnvironment.createLocalEnvironment(1, configuration);
        environment.getConfig().enableObjectReuse();
        return environment;
    }

    static DataStream<String> lines(StreamExecutionEnvironment environment, String path) {
        FileSource<String> file =
            FileSource.forRecordStreamFormat(new TextLineInputFormat(), new Path(path)).build();
        return environment.fromSource(file, WatermarkStrategy.noWatermarks(), "feed");
    }

    static void detect(String path) throws Exception {
        StreamExecutionEnvironment environment = environment();
        DataStream<Read> reads = lines(environment, path)
            .map(new Parse())
            .assignTimestampsAndWatermarks(
                WatermarkStrategy.<Read>forMonotonousTimestamps().withTimestampAssigner((read, t) -> read.micros / 1000));
        Pattern<Read, Read> unchecked = Pattern.<Read>begin("x").where(at("ENTRANCE"))
            .notFollowedBy("y").where(at("CHECK"))
            .followedBy("z").where(at("EXIT"))
            .within(Duration.ofHours(12));
        CEP.pattern(reads.keyBy(read -> read.id, Types.STRING), unchecked)
            .select(match -> {
                lastMatch = System.nanoTime();
                Read exit = match.get("z").get(0);
                return exit.id + "," + exit.micros;
            }, Types.STRING)
            .print();
        environment.execute();
    }
}
