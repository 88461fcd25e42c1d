/* A small pool of threads. OpenMP is not linked: it would clash with torch's own copy, and hang
 * after a fork. But torch's threads spin for milliseconds after each of its operations, and would
 * take the cores from ours, so work on tensors borrows them.
 *
 * Each thread starts on its own share of the items and then takes from the others', so the pool
 * never waits for a helper that has yet to wake. It runs one job at a time; a caller that finds it
 * busy does its work alone. */
#define _DEFAULT_SOURCE
#include "kernel.h"

#include <fenv.h>

#include "threads.h"

/* Less than this is done sooner than a thread can be handed it. */
#define BYTES_PER_THREAD 131072
/* A helper stays awake this long for the next job: about the cost of waking it. */
#define AWAKE_SECONDS 100e-6

typedef struct {
    Task task;
    const void *job;
    int threads;
    struct {
        Counter next;
        Size end;
        char apart[112]; /* keeps each thread's counter on cache lines of its own */
    } shares[MAX_THREADS];
} Work;

typedef struct {
    Counter calls;
    Signal called;
    char apart[64];
} Seat;

static struct {
    Lock lock;
    int busy, open, helpers;
    Counter working;
    Work work;
    Seat seats[MAX_THREADS];
    void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);
    int (*thread_number)(void);
} pool = {.lock = UNLOCKED};

static void share_out(Work *work, Task task, const void *job, Size items, int threads) {
    work->task = task;
    work->job = job;
    work->threads = threads;
    for (int i = 0; i < threads; i++) {
        work->shares[i].next = items * i / threads;
        work->shares[i].end = items * (i + 1) / threads;
    }
}

static void drain(Work *work, int thread) {
    /* torch.set_flush_denormal affects some threads only, and results must not depend on which. */
    volatile float subnormal = 0x1p-149f;
    volatile int flushes = subnormal == 0; /* or it would be tested again once it is switched off */
    fenv_t settings;
    if (flushes && !fegetenv(&settings)) fesetenv(FE_DFL_ENV);
    for (int i = 0; i < work->threads; i++) {
        const int own = (thread + i) % work->threads;
        const Size end = work->shares[own].end;
        for (Size item; (item = (Size)fetch_add(&work->shares[own].next, 1)) < end;)
            work->task(work->job, thread, item);
    }
    if (flushes) fesetenv(&settings);
}

static void drain_borrowed(void *argument) {
    Work *work = argument;
    const int thread = pool.thread_number();
    if (thread < work->threads) drain(work, thread);
}

void lend_threads(uintptr_t parallel, uintptr_t thread_number) {
    pool.thread_number = (int (*)(void))thread_number;
    pool.parallel = (void (*)(void (*)(void *), void *, unsigned, unsigned))parallel;
}

static void serve(int thread) {
    Seat *seat = &pool.seats[thread];
    for (int64_t answered = 0;;) {
        double until = seconds() + AWAKE_SECONDS;
        while (peek(&seat->calls) == answered && seconds() < until) give_way();
        lock(&pool.lock);
        while (peek(&seat->calls) == answered) await_signal(&seat->called, &pool.lock);
        answered = peek(&seat->calls);
        int joins = pool.open && thread < pool.work.threads;
        if (joins) fetch_add(&pool.working, 1);
        unlock(&pool.lock);
        if (joins) {
            drain(&pool.work, thread);
            fetch_add(&pool.working, -1);
        }
    }
}

/* A forked child has none of the threads, own or borrowed, and one may have held the lock. */
static void forget_helpers(void) {
    const Lock fresh = UNLOCKED;
    memset(&pool, 0, sizeof pool);
    pool.lock = fresh;
}

void prepare_pool(void) { after_fork(forget_helpers); }

/* Posts the job, and returns how many threads it has: 0 if the pool is busy. */
static int open_job(Task task, const void *job, Size items, int threads) {
    lock(&pool.lock);
    if (pool.busy) {
        unlock(&pool.lock);
        return 0;
    }
    for (; pool.helpers < threads - 1; pool.helpers++) {
        make_signal(&pool.seats[pool.helpers + 1].called);
        if (!start_thread(pool.helpers + 1)) break;
    }
    threads = (int)smaller(threads, pool.helpers + 1);
    pool.busy = pool.open = 1;
    share_out(&pool.work, task, job, items, threads);
    for (int i = 1; i < threads; i++) fetch_add(&pool.seats[i].calls, 1);
    unlock(&pool.lock);
    for (int i = 1; i < threads; i++) send_signal(&pool.seats[i].called);
    return threads;
}

static void clear(int *flag) {
    lock(&pool.lock);
    *flag = 0;
    unlock(&pool.lock);
}

void run_tasks(Task task, const void *job, Size items, Threads limit) {
    const int threads = (int)smaller(limit.count, items);
    Work work;
    if (threads > 1 && limit.borrowed && pool.parallel) {
        share_out(&work, task, job, items, threads);
        /* The whole team, as torch does: asking for fewer would end the others' threads. */
        pool.parallel(drain_borrowed, &work, 0, 0);
        return;
    }
    if (threads < 2 || !open_job(task, job, items, threads)) {
        share_out(&work, task, job, items, 1);
        drain(&work, 0);
        return;
    }
    drain(&pool.work, 0);
    clear(&pool.open);
    while (peek(&pool.working)) give_way();
    clear(&pool.busy);
}

Threads threads_for(Size bytes, Threads limit) {
    const Size count = smaller(limit.count, bytes / BYTES_PER_THREAD);
    return (Threads){count < 1 ? 1 : (int)count, limit.borrowed};
}
