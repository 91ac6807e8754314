//! Shares numbered tasks between the caller and threads of the current rayon pool.
//!
//! The caller starts working at once, and waits only for tasks that another thread has begun. If the pool is asleep,
//! busy, or gone after a `fork()`, the caller simply does every task itself.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long the caller polls before it sleeps. Being woken would take about as long.
const PATIENCE: Duration = Duration::from_micros(200);

struct Tasks<F> {
    run: F,
    count: usize,
    next: AtomicUsize,
    finished: AtomicUsize,
    caller: Thread,
}

/// The size of the current pool. In a child of `fork()`, which has none of the global pool's threads, it is 1.
pub(crate) fn available() -> usize {
    static FIRST_PROCESS: OnceLock<u32> = OnceLock::new();
    let process = std::process::id();
    let is_forked = *FIRST_PROCESS.get_or_init(|| process) != process;
    if is_forked && rayon::current_thread_index().is_none() { 1 } else { rayon::current_num_threads() }
}

/// Calls `run` once with each number below `count`, on up to `threads` threads, and waits for all the calls.
pub(crate) fn share(count: usize, threads: usize, run: impl Fn(usize) + Send + Sync + 'static) {
    let (next, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let tasks = Arc::new(Tasks { run, count, next, finished, caller: thread::current() });
    for _ in 1..threads.min(count) {
        let tasks = Arc::clone(&tasks);
        rayon::spawn(move || tasks.work());
    }
    tasks.work();
    let waiting_since = Instant::now();
    while tasks.finished.load(Acquire) < count {
        if waiting_since.elapsed() < PATIENCE { thread::yield_now() } else { thread::park() }
    }
}

impl<F: Fn(usize)> Tasks<F> {
    fn work(&self) {
        while let Ok(task) = self.next.fetch_update(Relaxed, Relaxed, |next| (next < self.count).then_some(next + 1)) {
            // Unwinding would free the caller's matrices while other threads still write to them.
            if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (self.run)(task))).is_err() {
                std::process::abort();
            }
            if self.finished.fetch_add(1, AcqRel) + 1 == self.count {
                self.caller.unpark();
            }
        }
    }
}
