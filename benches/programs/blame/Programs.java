import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongUnaryOperator;

/** The programs that {@link Split} runs. Methods whose names start with "opaque" are never inlined. */
final class Programs {
    private Programs() {}

    static long[] randomLongs(int count) {
        return new SplittableRandom(count).longs(count).toArray();
    }

    static int[] randomInts(int count, int bound) {
        return new SplittableRandom(count).ints(count, 0, bound).toArray();
    }

    static long mix(long x) {
        x = (x ^ x >>> 30) * 0xBF58476D1CE4E5B9L;
        x = (x ^ x >>> 27) * 0x94D049BB133111EBL;
        return x ^ x >>> 31;
    }

    static long stir(long x, int rounds) {
        for (int i = 0; i < rounds; i++) {
            x = mix(x + i);
        }
        return x;
    }

    // Cache misses.

    static final class MissThenMix implements Split.Program {
        final long[] table = randomLongs(1 << 24);

        public long first(long x) {
            return x * 5 + table[(int) (x >>> 40)];
        }

        public long second(long x) {
            return mix(x);
        }
    }

    static final class StirThenFields implements Split.Program {
        static final class Cell {
            long value;
            Cell other;
        }

        final Cell[] cells = new Cell[1 << 20];

        StirThenFields() {
            long[] values = randomLongs(cells.length);
            Arrays.setAll(cells, i -> new Cell());
            for (int i = 0; i < cells.length; i++) {
                cells[i].value = values[i];
                cells[i].other = cells[(int) (values[i] >>> 44)];
            }
        }

        public long first(long x) {
            return stir(x, 12);
        }

        public long second(long x) {
            return x * 5 + cells[(int) (x >>> 44)].other.value;
        }
    }

    static final class FarThenNear implements Split.Program {
        final long[] far = randomLongs(1 << 24);
        final long[] near = randomLongs(1 << 10);

        public long first(long x) {
            return x * 5 + far[(int) (x >>> 40)];
        }

        public long second(long x) {
            x += near[(int) (x >>> 54)];
            x += near[(int) (x >>> 54)];
            x += near[(int) (x >>> 54)];
            return x + near[(int) (x >>> 54)];
        }
    }

    static final class LookUpThenStir implements Split.Program {
        final Map<Integer, Long> map = new HashMap<>();

        LookUpThenStir() {
            for (long value : randomLongs(1 << 18)) {
                map.put(map.size(), value);
            }
        }

        public long first(long x) {
            return x * 5 + map.get((int) (x >>> 46));
        }

        public long second(long x) {
            return stir(x, 8);
        }
    }

    // Divisions.

    static final class DivideThenXor implements Split.Program {
        long divisor = 4003;

        public long first(long x) {
            return (x | 1L << 62) / divisor;
        }

        public long second(long x) {
            return x ^ x << 9;
        }
    }

    static final class MixThenRemainder implements Split.Program {
        int buckets = 1021;

        public long first(long x) {
            return mix(x);
        }

        public long second(long x) {
            return x + ((int) x & Integer.MAX_VALUE) % buckets;
        }
    }

    static final class TwoDivisions implements Split.Program {
        long wide = 1_000_003;
        int narrow = 7;

        public long first(long x) {
            x = (x | 1L << 62) / wide;
            return (x | 1L << 61) / wide;
        }

        public long second(long x) {
            return ((int) x | 1 << 30) / narrow;
        }
    }

    static final class RootThenShift implements Split.Program {
        double scale = 3.7;

        public long first(long x) {
            return Double.doubleToRawLongBits(Math.sqrt(x >>> 12) / scale);
        }

        public long second(long x) {
            x ^= x << 13;
            x ^= x >>> 7;
            return x ^ x << 17;
        }
    }

    static final class ConstantsThenRotate implements Split.Program {
        public long first(long x) {
            x += x / 1000;
            return x + x % 86_400;
        }

        public long second(long x) {
            return Long.rotateLeft(x * 0x9E3779B97F4A7C15L, 23) + 1;
        }
    }

    // Allocation.

    static final class ArrayThenStore implements Split.Program {
        int size = 1000;
        long[] made = new long[1];
        Object kept;

        public long first(long x) {
            made = new long[size];
            return x;
        }

        public long second(long x) {
            kept = made;
            return mix(x);
        }
    }

    static final class ListThenStir implements Split.Program {
        record Link(long value, Link next) {}

        int length = 200;
        Link head;

        public long first(long x) {
            Link list = null;
            for (int i = 0; i < length; i++) {
                list = new Link(x + i, list);
            }
            head = list;
            return list.value();
        }

        public long second(long x) {
            return stir(x, 100);
        }
    }

    static final class CopyThenHash implements Split.Program {
        final int[] original = randomInts(1500, 1000);
        int[] copy;

        public long first(long x) {
            copy = Arrays.copyOf(original, original.length + 500);
            return x + copy[(int) x & 1023];
        }

        public long second(long x) {
            for (int i = 0; i < 500; i++) {
                x = x * 31 + original[i];
            }
            return x;
        }
    }

    static final class StirThenBuffers implements Split.Program {
        int size = 200;
        final byte[][] buffers = new byte[32][];

        public long first(long x) {
            return stir(x, 150);
        }

        public long second(long x) {
            for (int i = 0; i < buffers.length; i++) {
                buffers[i] = new byte[size + ((int) x & 63)];
            }
            return x * 5 + buffers[3].length;
        }
    }

    // Bounds checks.

    static final class CheckedHopsThenMix implements Split.Program {
        final int[] next = randomInts(1000, 1000);

        public long first(long x) {
            return x + next[next[next[next[(int) x & 511]]]];
        }

        public long second(long x) {
            return mix(x);
        }
    }

    static final class MixThenGrid implements Split.Program {
        final int[][] grid = new int[40][];

        MixThenGrid() {
            Arrays.setAll(grid, row -> randomInts(40 + row, 40));
        }

        public long first(long x) {
            return mix(x);
        }

        public long second(long x) {
            int row = grid[(int) x & 31][(int) (x >>> 59)];
            return x + grid[row][row] + 1;
        }
    }

    static final class SearchThenStir implements Split.Program {
        final long[] sorted = Arrays.stream(randomLongs(2000)).sorted().toArray();

        public long first(long x) {
            return x * 0x9E3779B97F4A7C15L + Arrays.binarySearch(sorted, x);
        }

        public long second(long x) {
            return stir(x, 10);
        }
    }

    // Vector loops.

    static final class AddThenSum implements Split.Program {
        final int[] left = randomInts(3000, 1000);
        final int[] right = randomInts(3000, 100);

        public long first(long x) {
            int step = (int) x;
            for (int i = 0; i < left.length; i++) {
                left[i] += right[i] * step;
            }
            return x + left[left.length - 1];
        }

        public long second(long x) {
            int sum = 0;
            int mask = (int) x;
            for (int i = 0; i < right.length; i++) {
                sum += right[i] ^ mask;
            }
            return x + sum;
        }
    }

    static final class FillThenDot implements Split.Program {
        final long[] filled = new long[2000];
        final float[] weights = new float[400];

        public long first(long x) {
            Arrays.fill(filled, x);
            return filled[(int) x & 1023] + 1;
        }

        public long second(long x) {
            float sum = x & 255;
            for (float weight : weights) {
                sum += weight * weight;
            }
            return x + (long) sum;
        }
    }

    static final class ScaleThenStir implements Split.Program {
        final double[] values = new double[3000];

        public long first(long x) {
            double shift = x & 255;
            for (int i = 0; i < values.length; i++) {
                values[i] = values[i] * 0.5 + shift;
            }
            return x + (long) values[values.length - 1];
        }

        public long second(long x) {
            return stir(x, 60);
        }
    }

    // Calls.

    static final class CallThenMix implements Split.Program {
        static long opaqueStep(long x) {
            return mix(x + 1);
        }

        public long first(long x) {
            return opaqueStep(x) * 0x2545F4914F6CDD1DL;
        }

        public long second(long x) {
            return mix(mix(x));
        }
    }

    static final class DispatchThenStir implements Split.Program {
        final LongUnaryOperator[] operators = {
            x -> mix(x + 1), x -> mix(x + 2), x -> mix(x + 3), x -> mix(x + 4),
        };

        public long first(long x) {
            return operators[(int) x & 3].applyAsLong(x);
        }

        public long second(long x) {
            return stir(x, 6);
        }
    }

    static final class AtomicThenMix implements Split.Program {
        final AtomicLong total = new AtomicLong(1);

        public long first(long x) {
            return x + total.getAndAdd(x);
        }

        public long second(long x) {
            return mix(x);
        }
    }

    static final class StirThenLocked implements Split.Program {
        final long[][] totals = new long[8][1];

        public long first(long x) {
            return stir(x, 80);
        }

        public long second(long x) {
            for (long[] total : totals) {
                synchronized (total) {
                    x = total[0] += x;
                }
            }
            return x;
        }
    }

    static final class LogarithmThenMix implements Split.Program {
        public long first(long x) {
            return x + Double.doubleToRawLongBits(Math.log((x >>> 12) + 2));
        }

        public long second(long x) {
            return mix(mix(x));
        }
    }
}
