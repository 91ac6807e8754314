// Cure: align. A dispenser keeps the next ticket of each of two queues side by side.
use std::sync::atomic::{AtomicU32, Ordering::AcqRel};

#[derive(Default)]
#[cfg_attr(fixed, repr(align(128)))]
struct Queue {
    next: AtomicU32,
}

#[derive(Default)]
#[repr(align(128))]
struct Dispenser([Queue; 2]);

fn serve(queue: &Queue) -> u32 {
    let mut odd = 0;
    for _ in 0..5_000_000 {
        odd += queue.next.fetch_add(1, AcqRel).count_ones() % 2; // HOT
    }
    odd
}

fn main() {
    let Dispenser([first, second]) = &Dispenser::default();
    std::thread::scope(|scope| {
        scope.spawn(|| println!("{}", serve(first)));
        println!("{}", serve(second));
    });
}
