import java.util.Random;

/** Keeps as many MiB alive as its argument says, and then makes 600 MiB of garbage. */
public class Retain {
    static volatile Object garbage;

    public static void main(String[] args) {
        long[][] rows = new long[Integer.parseInt(args[0]) * 1024][];
        for (int row = 0; row < rows.length; row++) {
            rows[row] = new long[126];
        }
        Random random = new Random(1);
        for (int step = 0; step < 600 * 1024; step++) {
            garbage = new long[126];
            rows[random.nextInt(rows.length)][0]++;
        }
    }
}
