import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;

/** The part of Leaking that needs the foreign memory API. */
@SuppressWarnings("restricted")
public class Arenas {
    static final Arena NEVER_CLOSED = Arena.ofShared();
    static final MethodHandle FREE = Linker.nativeLinker().downcallHandle(
            Linker.nativeLinker().defaultLookup().findOrThrow("free"), FunctionDescriptor.ofVoid(ValueLayout.JAVA_LONG));

    static long leakSegments() {
        return NEVER_CLOSED.allocate(Leaking.MIB).byteSize();
    }

    static void useAndFree() throws Throwable {
        try (Arena arena = Arena.ofConfined()) {
            arena.allocate(2 * Leaking.MIB);
        }
        FREE.invokeExact(Leaking.take(2 * Leaking.MIB, false));
    }

    public static long arena() throws Throwable {
        useAndFree();
        return leakSegments();
    }
}
