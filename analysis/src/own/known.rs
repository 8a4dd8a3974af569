//! The code that programs run on, and that their authors seldom write.

/// How the packages start that come with a JVM or a language for it.
pub const JVM_RUNTIME: &[&str] = &[
    "java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala.", "groovy.", "clojure.",
    "org.codehaus.groovy.", "org.graalvm.", "stacktick.",
];

/// These outrank the runtime's, since the JDK's tools are programs too.
pub const JVM_LIBRARIES: &[&str] = &[
    "com.sun.tools.", "jakarta.", "kotlinx.", "org.springframework.", "org.apache.", "org.eclipse.",
    "org.hibernate.", "org.jboss.", "org.wildfly.", "org.xnio.", "org.glassfish.", "org.slf4j.",
    "org.postgresql.", "org.mariadb.", "org.h2.", "org.sqlite.", "org.bson.", "org.jooq.",
    "org.mybatis.", "org.flywaydb.", "org.aspectj.", "org.yaml.", "org.json.", "org.joda.",
    "org.junit.", "org.testng.", "org.mockito.", "org.gradle.", "org.openjdk.", "org.objectweb.",
    "org.bouncycastle.", "org.thymeleaf.", "org.quartz.", "org.redisson.", "org.rocksdb.",
    "org.elasticsearch.", "org.opensearch.", "org.reactivestreams.", "org.xerial.",
    "org.jetbrains.", "io.netty.", "io.undertow.", "io.vertx.", "io.quarkus.", "io.micronaut.",
    "io.helidon.", "io.dropwizard.", "io.smallrye.", "io.ktor.", "io.grpc.", "io.micrometer.",
    "io.prometheus.", "io.opentelemetry.", "io.lettuce.", "io.reactivex.", "io.r2dbc.", "io.agroal.",
    "io.github.resilience4j.", "com.fasterxml.", "tools.jackson.", "com.google.common.",
    "com.google.gson.", "com.google.protobuf.", "com.google.inject.", "com.google.api.",
    "com.google.cloud.", "com.zaxxer.", "com.mysql.", "com.mongodb.", "com.microsoft.sqlserver.",
    "com.rabbitmq.", "com.datastax.", "com.hazelcast.", "com.amazonaws.", "com.azure.", "com.lmax.",
    "com.codahale.", "com.github.benmanes.", "com.esotericsoftware.", "software.amazon.",
    "oracle.jdbc.", "oracle.net.", "ch.qos.logback.", "net.bytebuddy.", "net.jpountz.",
    "redis.clients.", "reactor.", "okhttp3.", "okio.", "retrofit2.", "feign.", "akka.", "play.api.",
    "play.core.", "cats.", "zio.", "datadog.",
];

/// Parts of the names of classes that a framework generates in the program's packages.
pub const GENERATED: &[&str] = &[
    "$$Lambda", "$$SpringCGLIB$$", "$$EnhancerBy", "$$FastClassBy", "$HibernateProxy", "$ByteBuddy$",
    "_ClientProxy.",
];

/// The first parts of C++ and Rust paths.
pub const RUNTIME_NAMESPACES: &[&str] = &[
    "std", "core", "alloc", "hashbrown", "compiler_builtins", "__rustc", "std_detect", "test", "__gnu_cxx", "__cxxabiv1",
    "v8", "node",
];

pub const LIBRARY_NAMESPACES: &[&str] = &[
    "boost", "absl", "folly", "fmt", "spdlog", "nlohmann", "Eigen", "tbb", "grpc", "grpc_core",
    "asio", "tcmalloc", "tokio", "mio", "hyper", "hyper_util", "h2", "axum", "tower", "tonic",
    "actix_web", "actix_http", "actix_rt", "futures_util", "futures_executor", "rayon", "rayon_core",
    "crossbeam_channel", "parking_lot", "parking_lot_core", "serde", "serde_json", "regex",
    "regex_automata", "tracing", "criterion",
];

/// The first parts of the import paths of Go's standard library.
pub const GO_STANDARD: &[&str] = &[
    "runtime", "internal", "syscall", "sync", "os", "io", "net", "time", "fmt", "bufio", "bytes",
    "strings", "strconv", "sort", "slices", "maps", "math", "reflect", "regexp", "context", "crypto",
    "encoding", "compress", "container", "database", "hash", "log", "text", "html", "unicode",
    "path", "testing", "errors", "vendor", "cmp", "iter", "unique", "weak", "archive", "image",
    "mime", "index", "debug", "expvar",
];

/// Parts of source paths. Some profilers put the path into the function's name.
pub const RUNTIME_PATHS: &[&str] = &[
    "/usr/include/", "/include/c++/", "/lib/gcc/", "/rustc/", "/rust/deps/", "/rustlib/src/",
    "node:internal", "org-dartlang-sdk:", "/lib/python", "<frozen ", "(threading.py", "(asyncio/",
    "(selectors.py", "(socket.py", "(concurrent/", "/lib/ruby/", "/sysdeps/", "./nptl/",
    "./csu/", "./malloc/",
];

/// These outrank the runtime's, within whose folders packages are installed.
pub const LIBRARY_PATHS: &[&str] = &[
    "/.cargo/registry/", "/cargo/registry/", "/.cargo/git/", "/pkg/mod/", "node_modules/",
    "site-packages/", "dist-packages/", "/.pub-cache/", "/gems/", "/.conan2/", "/vcpkg_installed/",
    "/jemalloc/", "/mimalloc/",
];

/// File names up to the first dot, dash or digit.
pub const RUNTIME_MODULES: &[&str] = &[
    "libc", "libm", "ld", "libpthread", "libdl", "librt", "libresolv", "libgcc_s", "libstdc++",
    "libc++", "libc++abi", "libstd", "libunwind", "libgomp", "libomp", "linux", "[vdso]", "java",
    "libjvm", "libjava", "libjli", "libnio", "libnet", "libzip", "libjimage", "libverify",
    "libjsvml", "libinstrument", "libmanagement", "libstacktick", "libasyncProfiler", "libprofiler",
];

/// Interpreters are here: they are the program only if nothing that they run has a name.
pub const LIBRARY_MODULES: &[&str] = &[
    "node", "libnode", "python", "libpython", "ruby", "libruby", "perl", "php", "dart",
    "dartaotruntime", "libssl", "libcrypto", "libz", "libzstd", "liblz", "libjemalloc",
    "libtcmalloc", "libtcmalloc_minimal", "libmimalloc", "libopenblas", "libnetty_transport_native_epoll_x",
    "libnetty_transport_native_epoll_aarch_",
];

pub const SYSTEM_FOLDERS: &[&str] = &["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"];

/// For formats that do not say which file a function is in.
pub const C_FUNCTIONS: &[&str] = &[
    "malloc", "calloc", "realloc", "free", "cfree", "posix_memalign", "aligned_alloc", "memalign",
    "mmap", "mmap64", "mremap", "munmap", "operator new", "operator new[]", "operator delete", "memcpy", "memmove",
    "memset", "memcmp", "strlen", "strcmp", "read", "write", "recv", "send", "poll", "select",
    "accept", "epoll_wait", "nanosleep", "clock_nanosleep", "usleep", "clock_gettime", "syscall",
    "futex", "clone", "clone3", "start_thread",
];

/// The starts of such names.
pub const C_PREFIXES: &[&str] = &["_int_", "_dl_", "_IO_", "pthread_", "futex_", "sem_", "lll_"];
