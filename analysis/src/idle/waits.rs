//! What a sleeping thread waits for, by the functions that it sleeps in.

use crate::names::{dotted, public_c_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// A pool's wait for a task, or a queue's for an item.
    Work,
    /// An event loop's.
    Events,
    Connection,
    Signal,
    Lock,
    /// For the JVM to end a safepoint, or to find memory.
    Pause,
    /// A future's value, or something from a pool of connections.
    Result,
    SocketRead,
    SocketWrite,
    Connect,
    NameLookup,
    Write,
    Disk,
    /// Of a pipe, a terminal or a file. In native code it may be a socket.
    Read,
    Poll,
    Condition,
    Sleep,
    /// For a thread or a child process to end.
    Join,
}

/// What a span's time goes to, in broad terms.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Spending {
    Cpu,
    Lock,
    Io,
    Pause,
    OtherWait,
    Unseen,
}

impl Spending {
    pub const ALWAYS_SHOWN: [Self; 4] = [Self::Cpu, Self::Lock, Self::Io, Self::Pause];

    pub fn text(self) -> &'static str {
        match self {
            Self::Cpu => "On a CPU, or waiting for one",
            Self::Lock => "In a lock",
            Self::Io => "In I/O",
            Self::Pause => "In a pause",
            Self::OtherWait => "In another wait",
            Self::Unseen => "Not sampled",
        }
    }
}

impl Wait {
    pub fn spending(self) -> Spending {
        use Wait::*;
        match self {
            Lock => Spending::Lock,
            Pause => Spending::Pause,
            Events | Connection | SocketRead | SocketWrite | Connect | NameLookup | Write
            | Disk | Read | Poll => Spending::Io,
            Work | Signal | Result | Condition | Sleep | Join => Spending::OtherWait,
        }
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::Work => "waiting for work",
            Self::Events => "waiting for events",
            Self::Connection => "accept",
            Self::Signal => "waiting for a signal",
            Self::Lock => "lock",
            Self::Pause => "JVM pause",
            Self::Result => "waiting for a result",
            Self::SocketRead => "socket read",
            Self::SocketWrite => "socket write",
            Self::Connect => "connect",
            Self::NameLookup => "name lookup",
            Self::Write => "write",
            Self::Disk => "disk",
            Self::Read => "read",
            Self::Poll => "poll",
            Self::Condition => "condition wait",
            Self::Sleep => "sleep",
            Self::Join => "join",
        }
    }

    pub fn in_function(name: &str) -> Option<Self> {
        let (qualified, plain) = (dotted(name), public_c_name(name));
        let matches = |pattern: &&str| match pattern.contains(['.', ':']) {
            true => qualified.contains(pattern),
            false => plain == *pattern,
        };
        FUNCTIONS.iter().find(|(_, patterns)| patterns.iter().any(matches)).map(|(wait, _)| *wait)
    }
}

/// A pattern with `.` or `:` is a part of a name, and any other a whole one.
#[rustfmt::skip]
const FUNCTIONS: [(Wait, &[&str]); 18] = [
    (Wait::Work, &[
        "ThreadPoolExecutor.getTask", "ForkJoinPool.awaitWork", "DelayScheduler.loop",
        "VirtualThread.takeVirtualThreadListToUnblock", "Reference.waitForReferencePendingList",
        "Reference.tryHandlePending", "ReferenceQueue.remove", "java.util.TimerThread.mainLoop",
        "BlockingQueue.take", "BlockingQueue.poll", "BlockingDeque.take", "BlockingDeque.poll",
        "TransferQueue.take", "DelayQueue.take", "WatchService.take", "WatchService.poll",
        "QueuedThreadPool$Runner.idleJobPoll", "ReservedThread.waitForTask",
        "ReservedThread.reservedWait", "CoroutineScheduler$Worker.park", "StandardServer.await",
        "HashedWheelTimer$Worker.waitForNextTick", "BlockingWaitStrategy.waitFor",
        "jni_DestroyJavaVM", "ContinueInNewThread", "multi_thread::park::Parker::park",
        "rayon_core::sleep::Sleep", "gomp_barrier_wait_end", "runtime.stopm", "runtime.sysmon",
        "runtime.templateThread", "runtime.findRunnable", "(idle)",
    ]),
    (Wait::Events, &[
        "SelectorImpl.select", "netty.channel.epoll.Native.epollWait", "Native.ioUringEnter",
        "sun.nio.ch.EPoll.wait", "epoll_wait", "epoll_pwait", "epoll_pwait2", "io_uring_enter",
        "uv__io_poll", "g_main_context_iterate", "g_main_loop_run",
    ]),
    (Wait::Connection, &["ServerSocket.accept", "ServerSocketChannelImpl.accept", "accept", "accept4"]),
    (Wait::Signal, &["sigwait", "sigwaitinfo", "sigtimedwait", "sigsuspend", "pause"]),
    (Wait::Lock, &[
        "ObjectMonitor::enter", "ObjectSynchronizer::enter", "complete_monitor_locking_C",
        "InterpreterRuntime::monitorenter", "Runtime1::monitorenter", "Lock.lock", "Lock.tryLock",
        "StampedLock.acquire", "::lock_contended", "::read_contended", "::write_contended",
        "::lock_slow", "::lock_shared_slow", "::lock_exclusive_slow", "pthread_mutex_lock",
        "pthread_mutex_timedlock", "pthread_rwlock_rdlock", "pthread_rwlock_wrlock",
        "lll_lock_wait", "lll_lock_wait_private", "flock", "lockf", "waiting for a monitor",
    ]),
    (Wait::Pause, &[
        "SafepointSynchronize::block", "SafepointMechanism::process", "VMThread::execute",
        "MemAllocator::", "CollectedHeap::", "ZPageAllocator::",
    ]),
    (Wait::Result, &[
        "FutureTask.get", "CompletableFuture.get", "CompletableFuture.join", "ForkJoinTask.get",
        "ForkJoinTask.join", "ForkJoinTask.invoke", "BlockingSingleSubscriber.blockingGet",
        "BlockingCoroutine.joinBlocking", "Pool.getConnection", "DataSource.getConnection",
        "Pool.borrowObject", "LeaseRequest.get", "Semaphore.acquire", "Semaphore.tryAcquire",
        "BlockingQueue.put", "std::__future_base::",
    ]),
    (Wait::SocketRead, &[
        "SocketInputStream.read", "SocketImpl.read", "SocketChannelImpl.read",
        "SocketChannelImpl.blockingRead", "SocketWrapper.fillReadBuffer", "DatagramSocket.receive",
        "recv", "recvfrom", "recvmsg", "SSL_read", "PQgetResult", "curl_easy_perform",
    ]),
    (Wait::SocketWrite, &[
        "SocketOutputStream.write", "SocketImpl.write", "SocketChannelImpl.write",
        "SocketWrapper.doWrite", "send", "sendto", "sendmsg", "sendfile", "SSL_write",
    ]),
    (Wait::Connect, &["java.net.Socket.connect", "SocketChannelImpl.connect", "connect"]),
    (Wait::NameLookup, &["InetAddress.getAllByName", "getaddrinfo", "gethostbyname"]),
    (Wait::Write, &["FileOutputStream.write", "write", "writev"]),
    (Wait::Disk, &[
        "FileChannelImpl.", "RandomAccessFile.", "FileDescriptor.sync", "fsync", "fdatasync",
        "msync", "pread", "pread64", "pwrite", "pwrite64",
    ]),
    (Wait::Read, &["FileInputStream.read", "read", "readv"]),
    (Wait::Poll, &["poll", "ppoll", "select", "pselect"]),
    (Wait::Join, &[
        "java.lang.Thread.join", "ProcessImpl.waitFor", "UNIXProcess.waitFor", "std::thread::join",
        "pthread_join", "pthread_clockjoin_ex", "pthread_timedjoin_ex", "wait4", "waitpid", "waitid",
    ]),
    (Wait::Sleep, &["java.lang.Thread.sleep", "sleep", "usleep", "nanosleep", "clock_nanosleep"]),
    (Wait::Condition, &[
        "java.lang.Object.wait", "ConditionObject.await", "LockSupport.park", "::Condvar",
        "pthread_cond_wait", "pthread_cond_timedwait", "pthread_cond_clockwait", "sem_wait",
        "sem_wait_slow64", "sem_timedwait", "pthread_barrier_wait",
    ]),
];
