import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;

/** Java calls C calls Java calls C, by the foreign function API: java Foreign LIBRARY. */
@SuppressWarnings("restricted")
public class Foreign {
    static MethodHandle work;

    public static void main(String[] args) throws Throwable {
        System.load(args[0]);
        Linker linker = Linker.nativeLinker();
        SymbolLookup library = SymbolLookup.loaderLookup();
        FunctionDescriptor simple = FunctionDescriptor.of(JAVA_LONG, JAVA_INT);
        work = linker.downcallHandle(library.find("native_work").orElseThrow(), simple);
        MethodHandle callBack = linker.downcallHandle(
                library.find("call_back").orElseThrow(), FunctionDescriptor.of(JAVA_LONG, ADDRESS, JAVA_INT));
        MethodHandle up = MethodHandles.lookup().findStatic(Foreign.class, "up", simple.toMethodType());
        MemorySegment stub = linker.upcallStub(up, simple, Arena.global());
        for (int i = 0; i < 30_000; i++) {
            long unused = (long) callBack.invokeExact(stub, 10_000);
        }
    }

    static long up(int rounds) {
        try {
            return (long) work.invokeExact(rounds);
        } catch (Throwable e) {
            throw new AssertionError(e);
        }
    }
}
