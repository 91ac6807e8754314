// Cure: split_struct. A scheduler seeks the earliest deadline among tasks that also keep their saved registers.
#[derive(Clone)]
#[allow(dead_code)]
struct Task {
    deadline: u64,
    #[cfg(not(fixed))]
    registers: [u64; 23],
}

fn main() {
    let task = |number: u64| Task {
        deadline: number * 7919 % 20_011,
        #[cfg(not(fixed))]
        registers: [number; 23],
    };
    let mut tasks: Vec<Task> = (0..20_000).map(task).collect();
    let mut sum = 0;
    for turn in 0..1200 {
        let mut earliest = u64::MAX;
        for task in std::hint::black_box(&tasks) {
            earliest = earliest.min(task.deadline); // HOT
        }
        tasks[turn].deadline += 30_000;
        sum += earliest;
    }
    println!("{sum}");
}
