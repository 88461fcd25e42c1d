/* The few thread operations that the pool needs, on Windows and on POSIX. */

static void serve(int thread);

#ifdef _WIN32
#include <windows.h>

typedef SRWLOCK Lock;
typedef CONDITION_VARIABLE Signal;
typedef volatile LONG64 Counter;
#define UNLOCKED SRWLOCK_INIT

static void lock(Lock *l) { AcquireSRWLockExclusive(l); }
static void unlock(Lock *l) { ReleaseSRWLockExclusive(l); }
static void make_signal(Signal *s) { InitializeConditionVariable(s); }
static void await_signal(Signal *s, Lock *l) { SleepConditionVariableSRW(s, l, INFINITE, 0); }
static void send_signal(Signal *s) { WakeConditionVariable(s); }
static int64_t fetch_add(Counter *c, int64_t n) { return InterlockedExchangeAdd64(c, n); }
static int64_t peek(Counter *c) { return InterlockedCompareExchange64(c, 0, 0); }
static void give_way(void) { SwitchToThread(); }
static void after_fork(void (*reset)(void)) { (void)reset; }

static double seconds(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return (double)now.QuadPart / (double)rate.QuadPart;
}

static DWORD WINAPI enter(void *thread) {
    serve((int)(intptr_t)thread);
    return 0;
}

static int start_thread(int thread) {
    HANDLE handle = CreateThread(NULL, 0, enter, (void *)(intptr_t)thread, 0, NULL);
    if (handle) CloseHandle(handle);
    return handle != NULL;
}

#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

typedef pthread_mutex_t Lock;
typedef pthread_cond_t Signal;
typedef int64_t Counter;
#define UNLOCKED PTHREAD_MUTEX_INITIALIZER

static void lock(Lock *l) { pthread_mutex_lock(l); }
static void unlock(Lock *l) { pthread_mutex_unlock(l); }
static void make_signal(Signal *s) { pthread_cond_init(s, NULL); }
static void await_signal(Signal *s, Lock *l) { pthread_cond_wait(s, l); }
static void send_signal(Signal *s) { pthread_cond_signal(s); }
static int64_t fetch_add(Counter *c, int64_t n) {
    return __atomic_fetch_add(c, n, __ATOMIC_ACQ_REL);
}
static int64_t peek(Counter *c) { return __atomic_load_n(c, __ATOMIC_ACQUIRE); }
static void give_way(void) { sched_yield(); }
static void after_fork(void (*reset)(void)) { pthread_atfork(NULL, NULL, reset); }

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void *enter(void *thread) {
    serve((int)(intptr_t)thread);
    return NULL;
}

static int start_thread(int thread) {
    /* Signals such as Ctrl-C must go to the program's own threads. */
    sigset_t all, before;
    pthread_t handle;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int started = pthread_create(&handle, NULL, enter, (void *)(intptr_t)thread) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) pthread_detach(handle);
    return started;
}
#endif
