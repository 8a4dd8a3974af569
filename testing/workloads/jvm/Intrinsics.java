import java.lang.management.ManagementFactory;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.MessageDigest;
import java.security.PrivateKey;
import java.security.Signature;
import java.security.spec.AlgorithmParameterSpec;
import java.util.Arrays;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Random;
import java.util.function.DoubleUnaryOperator;
import java.util.zip.Adler32;
import java.util.zip.CRC32;
import java.util.zip.Checksum;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/**
 * Runs each kind of work that HotSpot has a stub for, if this JDK's library has it.
 *
 * <p>Arguments: milliseconds of CPU time for each kind, and a pattern for the kinds' names.
 */
public class Intrinsics {
    interface Work {
        Object run() throws Exception;
    }

    interface Setup {
        Work get() throws Exception;
    }

    static final Map<String, Setup> KINDS = new LinkedHashMap<>();
    static final Random RANDOM = new Random(1);
    static final byte[] BYTES = new byte[4096];
    static Object sink;

    static void digests() {
        for (String name : "MD5 SHA-1 SHA-256 SHA-512 SHA3-256".split(" ")) {
            KINDS.put(name, () -> {
                MessageDigest digest = MessageDigest.getInstance(name);
                return () -> digest.digest(BYTES);
            });
        }
        KINDS.put("CRC32", () -> checksum(new CRC32()));
        KINDS.put("Adler32", () -> checksum(new Adler32()));
        KINDS.put("CRC32C", () ->
            checksum((Checksum) Class.forName("java.util.zip.CRC32C").getConstructor().newInstance()));
    }

    static Work checksum(Checksum sum) {
        return () -> {
            sum.update(BYTES, 0, BYTES.length);
            return sum;
        };
    }

    static void ciphers() {
        for (String mode : "ECB CBC CTR GCM".split(" ")) {
            KINDS.put("AES-" + mode, () -> cipher("AES/" + mode + "/NoPadding", "AES", 16));
        }
        KINDS.put("ChaCha20", () -> cipher("ChaCha20-Poly1305", "ChaCha20", 32));
    }

    static Work cipher(String name, String algorithm, int keySize) throws GeneralSecurityException {
        Cipher there = Cipher.getInstance(name);
        Cipher back = Cipher.getInstance(name);
        SecretKeySpec key = new SecretKeySpec(new byte[keySize], algorithm);
        // Only a long message takes the widest code.
        byte[] message = new byte[name.contains("GCM") ? 16384 : 2048];
        return () -> {
            byte[] nonce = new byte[name.matches("AES/C.*") ? 16 : 12];
            RANDOM.nextBytes(nonce);
            AlgorithmParameterSpec parameters = name.contains("ECB") ? null
                : name.contains("GCM") ? new GCMParameterSpec(128, nonce) : new IvParameterSpec(nonce);
            there.init(Cipher.ENCRYPT_MODE, key, parameters);
            back.init(Cipher.DECRYPT_MODE, key, parameters);
            return back.doFinal(there.doFinal(message));
        };
    }

    static void keys() {
        KINDS.put("ECDSA", () -> signature("EC", "SHA256withECDSA"));
        KINDS.put("ML-DSA", () -> signature("ML-DSA", "ML-DSA"));
        KINDS.put("ML-KEM", () -> KeyPairGenerator.getInstance("ML-KEM")::generateKeyPair);
        BigInteger big = new BigInteger(2048, RANDOM).setBit(0);
        BigInteger other = new BigInteger(2000, RANDOM);
        KINDS.put("multiply", () -> () -> big.multiply(other));
        KINDS.put("square", () -> () -> big.multiply(big));
        KINDS.put("shift", () -> () -> big.shiftLeft(77).shiftRight(45));
        KINDS.put("modPow", () -> () -> other.modPow(BigInteger.valueOf(65537), big));
    }

    static Work signature(String keys, String name) throws GeneralSecurityException {
        KeyPair pair = KeyPairGenerator.getInstance(keys).generateKeyPair();
        PrivateKey key = pair.getPrivate();
        Signature signature = Signature.getInstance(name);
        return () -> {
            signature.initSign(key);
            return signature.sign();
        };
    }

    static void mathematics() {
        math("sin", x -> Math.sin(x) + Math.sin(x * 1e300));
        math("cos", x -> Math.cos(x) + Math.cos(x * 1e300));
        math("tan", x -> Math.tan(x) + Math.tan(x * 1e5) + Math.tan(x * 1e300));
        math("exp", x -> Math.exp(x) + Math.tanh(x / 50));
        math("log", x -> Math.log(x) + Math.log10(x));
        math("pow", x -> Math.pow(x, 1.7) + Math.cbrt(x));
        math("remainder", x -> x * 1e30 % 7.3 + (long) (x * 1e300) + (int) (float) (x * 1e30));
    }

    static void math(String name, DoubleUnaryOperator function) {
        KINDS.put(name, () -> () -> {
            double sum = 0;
            for (int i = 1; i < 100; i++) {
                sum += function.applyAsDouble(i);
            }
            return sum;
        });
    }

    static void arrays() {
        int[] ints = RANDOM.ints(2000).toArray();
        long[] longs = RANDOM.longs(1000).toArray();
        short[] shorts = new short[2000];
        Object[] objects = new Object[500];
        Arrays.fill(objects, "text");
        byte[] same = BYTES.clone();
        KINDS.put("copy", () -> () -> {
            for (Object array : new Object[] {same, shorts, ints, longs, objects}) {
                System.arraycopy(array, 0, array, 1, 499);
                System.arraycopy(array, 1, array, 0, 499);
            }
            System.arraycopy(ints, 0, ints, 1, 499);
            System.arraycopy(same, 1, same, 0, 499);
            return Arrays.copyOf(objects, 500, String[].class);
        });
        KINDS.put("fill", () -> () -> {
            Arrays.fill(shorts, (short) 3);
            return shorts;
        });
        KINDS.put("compare", () -> {
            Method mismatch = Arrays.class.getMethod("mismatch", long[].class, long[].class);
            long[] copy = longs.clone();
            return () -> mismatch.invoke(null, longs, copy);
        });
        KINDS.put("hash", () -> () -> Arrays.hashCode(ints));
        KINDS.put("sort", () -> () -> {
            int[] copy = Arrays.copyOf(ints, 300);
            Arrays.sort(copy);
            return copy;
        });
        KINDS.put("unsafe", () -> {
            Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
            field.setAccessible(true);
            Object unsafe = field.get(null);
            Class<?> type = unsafe.getClass();
            Method set = type.getMethod("setMemory", long.class, long.class, byte.class);
            Method copy = type.getMethod("copyMemory", long.class, long.class, long.class);
            long memory = (Long) type.getMethod("allocateMemory", long.class).invoke(unsafe, 8192L);
            return () -> {
                set.invoke(unsafe, memory, 4096L, (byte) 1);
                return copy.invoke(unsafe, memory, memory + 4096, 4096L);
            };
        });
    }

    static void text() {
        KINDS.put("Base64", () -> () -> Base64.getDecoder().decode(Base64.getEncoder().encode(BYTES)));
        String narrow = new String(BYTES, StandardCharsets.ISO_8859_1);
        String wide = narrow + '\u20ac';
        KINDS.put("indexOf", () -> () -> narrow.indexOf("needle") + wide.indexOf("needle"));
        Object[] values = {"text", 1, new StringBuilder(), new java.util.ArrayList<>(), new int[0]};
        Class<?>[] types = {Comparable.class, CharSequence.class, Iterable.class, Cloneable.class};
        KINDS.put("types", () -> () -> {
            int count = 0;
            for (int i = 0; i < 100; i++) {
                count += types[i % 4].isInstance(values[i % 5]) ? values[i % 3].hashCode() : 0;
            }
            return count;
        });
    }

    static void repeat(Work work, long millis) throws Exception {
        long end = cpu() + millis * 1_000_000;
        while (cpu() < end) {
            for (int i = 0; i < 20; i++) {
                sink = work.run();
            }
        }
    }

    static long cpu() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    public static void main(String[] arguments) throws Exception {
        RANDOM.nextBytes(BYTES);
        digests();
        ciphers();
        keys();
        mathematics();
        arrays();
        text();
        KINDS.keySet().removeIf(name -> !name.matches(arguments[1]));
        for (Map.Entry<String, Setup> kind : KINDS.entrySet()) {
            try {
                repeat(kind.getValue().get(), Long.parseLong(arguments[0]));
            } catch (GeneralSecurityException | ReflectiveOperationException absent) {
                System.out.println("no " + kind.getKey());
            }
        }
    }
}
