import io.siddhi.core.SiddhiAppRuntime;
import io.siddhi.core.SiddhiManager;
import io.siddhi.core.event.Event;
import io.siddhi.core.stream.input.InputHandler;
import io.siddhi.core.stream.output.StreamCallback;
import java.io.BufferedReader;
import java.nio.file.Files;
import java.nio.file.Path;

/** The supply_chain rule in Siddhi. It reads and prints what Flink.java does. */
public class Siddhi {
    // A table of the entrances that have had no check is several times as fast as a pattern partitioned by item.
    static final String APP = """
        @app:playback
        define stream Read (id string, station string, micros long);
        @PrimaryKey('id') define table Entered (id string, micros long);
        from Read[station == 'ENTRANCE'] select id, micros update or insert into Entered on Entered.id == id;
        from Read[station == 'CHECK'] select id delete Entered on Entered.id == id;
        from Read[station == 'EXIT'] select id, micros insert into Exits;
        from Exits as z join Entered as x on x.id == z.id
        select z.id, z.micros, z.micros - x.micros as stay having stay <= 12L * 3600 * 1000000 insert into Unchecked;
        """;

    static long lastMatch;

    public static void main(String[] arguments) throws Exception {
        for (String path : arguments) {
            SiddhiManager manager = new SiddhiManager();
            SiddhiAppRuntime runtime = manager.createSiddhiAppRuntime(APP);
            runtime.addCallback("Unchecked", new StreamCallback() {
                @Override
                public void receive(Event[] matches) {
                    for (Event match : matches) {
                        System.out.println(match.getData(0) + "," + match.getData(1));
                    }
                    lastMatch = System.nanoTime();
                }
            });
            runtime.start();
            long firstRead = System.nanoTime();
            feed(path, runtime.getInputHandler("Read"));
            System.out.println((lastMatch - firstRead) / 1e9 + "\n");
            manager.shutdown();
        }
    }

    static void feed(String path, InputHandler reads) throws Exception {
        try (BufferedReader file = Files.newBufferedReader(Path.of(path))) {
            for (String line = file.readLine(); line != null; line = file.readLine()) {
                String[] cells = line.split(",");
                long micros = Long.parseLong(cells[2]);
                reads.send(micros / 1000, new Object[] {cells[0], cells[1], micros});
            }
        }
    }
}
