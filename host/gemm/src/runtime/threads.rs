//! Shares numbered tasks between the caller and the threads of a rayon pool.
//!
//! The caller starts working at once, and waits only for tasks that another thread has begun. If the pool is asleep,
//! busy, unable to start, or gone after a `fork()`, the caller simply does every task itself. Nothing here waits for a
//! lock, which a `fork()` could have left held for ever.

use std::error::Error as _;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};
use std::sync::{Arc, RwLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::float_state::FloatState;
use super::linger::{self, Call};
use super::scratch::has_spare_memory;

/// The caller first looks this often for the end of the others' tasks, which takes a few microseconds. Yielding is a system call,
/// and a small product would notice its delay.
const LOOKS_BEFORE_YIELDING: usize = 128;
/// How long the caller polls before it sleeps. Being woken would take about as long.
const PATIENCE: Duration = Duration::from_micros(200);

static USES_OWN_POOL: AtomicBool = AtomicBool::new(false);
static OWN_POOL: RwLock<Option<ThreadPool>> = RwLock::new(None);

/// Makes all later calls use a pool of the library's own, in place of rayon's global one. That is for a library in a
/// program that knows nothing of rayon. The pool has no more threads than have been asked for, and they take no signals.
pub fn use_own_pool() {
    USES_OWN_POOL.store(true, Relaxed);
}

/// The number of threads that can work on a call, the caller's included, up to `limit`.
pub(crate) fn available(limit: usize) -> usize {
    static FIRST_PROCESS: AtomicU32 = AtomicU32::new(0);
    let process = std::process::id();
    let is_forked = FIRST_PROCESS.compare_exchange(0, process, Relaxed, Relaxed).is_err_and(|first| first != process);
    if is_forked || !has_spare_memory() {
        // Only a pool that the child has built itself can have any threads.
        if is_forked && rayon::current_thread_index().is_some() { rayon::current_num_threads().min(limit) } else { 1 }
    } else if USES_OWN_POOL.load(Relaxed) {
        1 + grow_own_pool(limit.min(cores()) - 1)
    } else if rayon::current_thread_index().is_some() || has_global_pool() {
        rayon::current_num_threads().min(limit)
    } else {
        1
    }
}

fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(thread::available_parallelism().map_or(1, usize::from), Relaxed);
    }
    CORES.load(Relaxed)
}

/// Starts rayon's global pool as its first use would, but without panicking if no thread can be had.
fn has_global_pool() -> bool {
    const UNTRIED: u8 = 0;
    /// It is being started, or it couldn't be.
    const MISSING: u8 = 1;
    const RUNNING: u8 = 2;
    static STATE: AtomicU8 = AtomicU8::new(UNTRIED);
    if STATE.compare_exchange(UNTRIED, MISSING, AcqRel, Acquire).is_ok() {
        // An error without a source only says that the program has started the pool already.
        let is_running = ThreadPoolBuilder::new().build_global().err().is_none_or(|error| error.source().is_none());
        STATE.store(if is_running { RUNNING } else { MISSING }, Release);
    }
    STATE.load(Acquire) == RUNNING
}

/// Tries to have `wanted` workers in the library's own pool, and returns how many of those there are.
fn grow_own_pool(wanted: usize) -> usize {
    let size = |pool: &Option<ThreadPool>| pool.as_ref().map_or(0, ThreadPool::current_num_threads).min(wanted);
    let present = OWN_POOL.try_read().map_or(0, |pool| size(&pool));
    let Some(mut pool) = (present < wanted).then(|| OWN_POOL.try_write().ok()).flatten() else { return present };
    let builder = ThreadPoolBuilder::new().num_threads(wanted).thread_name(|_| "tilewright".into());
    *pool = without_signals(|| builder.build().ok()).or(pool.take());
    size(&pool)
}

/// Runs `spawn` with every signal blocked that could be meant for the program, which the new threads then inherit.
fn without_signals<R>(spawn: impl FnOnce() -> R) -> R {
    #[cfg(unix)]
    // SAFETY: both sets are initialised before they are read, and the calls change only this thread's mask.
    unsafe {
        let (mut blocked, mut usual) = core::mem::zeroed();
        libc::sigfillset(&mut blocked);
        // A fault in a worker, such as on a file that is mapped and then cut short, must still reach the program's handler.
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL]
            .into_iter()
            .for_each(|fault| _ = libc::sigdelset(&mut blocked, fault));
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut usual);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &usual, core::ptr::null_mut());
        spawned
    }
    #[cfg(not(unix))]
    spawn()
}

struct Tasks<F> {
    run: F,
    count: usize,
    next: AtomicUsize,
    finished: AtomicUsize,
    /// The number of workers that may still join in.
    seats: AtomicUsize,
    caller: Thread,
    /// The caller's floating-point environment, and the exceptions that any thread has raised in it.
    float_state: FloatState,
    raised: AtomicU32,
}

/// Calls `run` once with each number below `count`, on up to `threads` threads, and waits for all the calls. That many
/// threads must be [`available`].
pub(crate) fn share(count: usize, threads: usize, run: impl Fn(usize) + Send + Sync + 'static) {
    let ((next, finished, raised), float_state) = (Default::default(), FloatState::current());
    let (helpers, caller) = (threads.min(count).saturating_sub(1), thread::current());
    let seats = AtomicUsize::new(helpers);
    let tasks = Arc::new(Tasks { run, count, next, finished, seats, caller, float_state, raised });
    let uses_own_pool = USES_OWN_POOL.load(Relaxed);
    // A caller inside a pool may be helped only by that pool, and a notice could reach a worker of another.
    let may_linger = uses_own_pool || rayon::current_thread_index().is_none();
    let expected = if may_linger && helpers > 0 { linger::post(tasks.clone()) } else { 0 };
    for _ in expected..helpers {
        let tasks = Arc::clone(&tasks);
        let job = move || if may_linger { linger::help_and_linger(&*tasks) } else { tasks.help(&|| ()) };
        if !uses_own_pool {
            rayon::spawn(job);
        } else if let Ok(Some(pool)) = OWN_POOL.try_read().as_deref() {
            pool.spawn(job);
        }
    }
    tasks.work(&|| ());
    let is_waiting = || tasks.finished.load(Acquire) < count;
    (0..LOOKS_BEFORE_YIELDING).take_while(|_| is_waiting()).for_each(|_| std::hint::spin_loop());
    let waiting_since = Instant::now();
    while is_waiting() {
        if waiting_since.elapsed() < PATIENCE { thread::yield_now() } else { thread::park() }
    }
    float_state.with_flags(float_state.flags | tasks.raised.load(Relaxed)).apply();
}

impl<F: Fn(usize) + Send + Sync> Call for Tasks<F> {
    fn help(&self, leaving: &dyn Fn()) {
        let has_seat = self.seats.fetch_update(Relaxed, Relaxed, |seats| seats.checked_sub(1)).is_ok();
        if has_seat { self.work(leaving) } else { leaving() }
    }
}

impl<F: Fn(usize)> Tasks<F> {
    fn work(&self, leaving: &dyn Fn()) {
        let (own_state, mut done) = (FloatState::current(), 0);
        self.float_state.apply();
        while let Ok(task) = self.next.fetch_update(Relaxed, Relaxed, |next| (next < self.count).then_some(next + 1)) {
            // Unwinding would free the caller's matrices while other threads still write to them.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (self.run)(task))).is_err() {
                std::process::abort();
            }
            done += 1;
        }
        leaving();
        if done > 0 {
            self.raised.fetch_or(FloatState::current().flags, Relaxed);
            if self.finished.fetch_add(done, AcqRel) + done == self.count {
                self.caller.unpark();
            }
        }
        own_state.apply();
    }
}
