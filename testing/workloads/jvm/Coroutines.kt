// Coroutines that wait for each other. Each working function's name says which ones wait for it.
// Arguments: "all" or "shares", milliseconds of CPU time, rounds in a task, and whether to make garbage.
@file:JvmName("Coroutines")

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.CoroutineStart
import kotlinx.coroutines.Deferred
import kotlinx.coroutines.ExecutorCoroutineDispatcher
import kotlinx.coroutines.Job
import kotlinx.coroutines.asCoroutineDispatcher
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitAll
import kotlinx.coroutines.awaitCancellation
import kotlinx.coroutines.cancelChildren
import kotlinx.coroutines.coroutineScope
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.launch
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.withContext
import kotlinx.coroutines.withTimeout
import kotlinx.coroutines.yield
import java.lang.management.ManagementFactory
import java.util.concurrent.Executors
import kotlin.coroutines.Continuation
import kotlin.coroutines.EmptyCoroutineContext
import kotlin.coroutines.resume
import kotlin.coroutines.startCoroutine
import kotlin.coroutines.suspendCoroutine

val kept = arrayOfNulls<IntArray>(4096)
lateinit var pool: ExecutorCoroutineDispatcher
var makesGarbage = false
var rounds = 0
var sink = 0

fun work(): Int {
    var x = sink
    for (i in 0 until rounds) {
        x = x * 31 + (x ushr 7) + i
        if (makesGarbage && i % 16 == 0) kept[x and 4095] = IntArray(60)
    }
    sink = x
    return x
}

fun shared() = work()

fun switched() = work()

fun scoped() = work()

fun launched() = work()

fun awaited() = work()

fun gathered() = work()

fun timed() = work()

fun collected() = work()

fun generated() = work()

fun crowded() = work()

fun driven() = work()

fun alone() = work()

fun deepest() = work()

// With many turns, this is nearly all that is ever resumed, so the JIT inlines it in the library.
suspend fun takeTurns(turns: Int) {
    repeat(turns) {
        yield()
        shared()
    }
}

suspend fun heavy(turns: Int) {
    repeat(3) { takeTurns(turns) }
}

suspend fun light(turns: Int) {
    takeTurns(turns)
    sink++
}

suspend fun load(): Int {
    yield()
    return 1 + withContext(pool) { switched() } // line of load
}

suspend fun request(): Int {
    yield()
    yield()
    return 1 + load() // line of request
}

suspend fun scope() =
    1 +
        coroutineScope {
            yield()
            scoped()
        }

suspend fun parent() =
    1 +
        coroutineScope {
            launch(pool) { launched() }
            0
        }

// The job has more children than are searched, so whoever joins it may be missed.
suspend fun crowd(apart: CoroutineScope) {
    val job =
        apart.launch(start = CoroutineStart.LAZY) {
            repeat(100) { launch { awaitCancellation() } }
            yield()
            crowded()
            coroutineContext.cancelChildren()
        }
    job.join()
    sink++
}

suspend fun await(task: Deferred<Int>) = 1 + task.await()

suspend fun gather(tasks: List<Deferred<Int>>) = tasks.awaitAll().sum()

suspend fun limit() =
    1 +
        withTimeout(600_000) {
            yield()
            timed()
        }

suspend fun consume(value: Int): Int {
    yield()
    return value + collected()
}

suspend fun stream() {
    flow {
        emit(1)
        emit(2)
    }.collect { sink += consume(it) }
    sink++
}

suspend fun generate(): Int {
    yield()
    return sequence { yield(generated()) }.first()
}

var paused: Continuation<Unit>? = null

suspend fun pause(): Int {
    suspendCoroutine { paused = it }
    return driven()
}

// A coroutine without a dispatcher, as the Kotlin compiler has them.
suspend fun drive(): Int {
    yield()
    suspend { 1 + pause() }.startCoroutine(Continuation(EmptyCoroutineContext) { sink++ })
    paused?.resume(Unit)
    return sink
}

suspend fun descend(depth: Int): Int {
    if (depth > 0) return 1 + descend(depth - 1)
    yield()
    return deepest()
}

suspend fun serve(
    isAll: Boolean,
    millis: Long,
) {
    // These jobs have no parent, and run on this thread once it waits for them.
    val apart = CoroutineScope(currentCoroutineContext().minusKey(Job))
    val threads = ManagementFactory.getThreadMXBean()
    while (threads.currentThreadCpuTime < millis * 1_000_000) {
        heavy(if (isAll) 1 else 50)
        light(if (isAll) 1 else 50)
        if (!isAll) continue
        request()
        scope()
        parent()
        await(apart.async { awaited() })
        gather(List(2) { apart.async { gathered() } })
        limit()
        crowd(apart)
        stream()
        generate()
        drive()
        apart.launch { alone() }
        descend(300)
    }
}

fun thread(name: String) = Executors.newSingleThreadExecutor { Thread(it, name) }.asCoroutineDispatcher()

fun main(arguments: Array<String>) {
    rounds = arguments[2].toInt()
    makesGarbage = arguments[3].toBoolean()
    for ((name, millis) in listOf("early" to 400L, "late" to arguments[1].toLong())) {
        pool = thread(name)
        pool.use { thread(name).use { runBlocking(it) { serve(arguments[0] == "all", millis) } } }
        println("warm")
    }
}
