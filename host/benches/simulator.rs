//! The simulator beside Cachegrind: `cargo bench -p tilewright --bench simulator`. Needs `valgrind`.
//!
//! Each contestant runs once in each round, and its best round counts. Cachegrind runs this program's own compiled
//! loops. The ratio is of the two commands' whole times, and then with Cachegrind's start-up taken off.

use std::error::Error;
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

use serde_json::Value;

const ROUNDS: usize = 5;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Case {
    kernel: &'static str,
    n: usize,
    size: u64,
    ways: u64,
    policy: &'static str,
    /// Whether a second level of [`L2_BYTES`] and 16 ways follows. Cachegrind always simulates it.
    has_l2: bool,
    /// Cachegrind has only LRU, and searches a set way by way, so it would take minutes on the widest.
    beside_cachegrind: bool,
}

const L2_BYTES: u64 = 256 << 10;
const IJK: Case =
    Case { kernel: "ijk", n: 256, size: 32 << 10, ways: 8, policy: "lru", has_l2: false, beside_cachegrind: true };
const UNTILED: Case = Case { kernel: "untiled", ..IJK };

const CASES: [Case; 9] = [
    IJK,
    Case { has_l2: true, ..IJK },
    Case { size: 48 << 10, ways: 12, ..IJK },
    Case { ways: 16, ..IJK },
    Case { policy: "random", beside_cachegrind: false, ..IJK },
    Case { size: 8 << 10, ways: 128, ..IJK },
    UNTILED,
    Case { size: 8 << 10, ways: 128, ..UNTILED },
    Case { size: 4 << 20, ways: 65_536, beside_cachegrind: false, ..UNTILED },
];

/// The kernel with one scalar access for each of the model's, on operands that lie as the model's do.
fn compiled_loops(kernel: &str, n: usize) {
    let mut memory = vec![0.0_f64; 3 * n * n + 512];
    let (start, words) = (memory.as_ptr().align_offset(4096), memory.as_mut_ptr());
    let at = |operand: usize, row: usize, col: usize| words.wrapping_add(start + (operand * n + row) * n + col);
    // SAFETY: the operand is below 3, the row and column below `n`, and `start` below 512.
    let load = |operand, row, col| unsafe { at(operand, row, col).read_volatile() };
    // SAFETY: as for `load`.
    let store = |row, col, value| unsafe { at(2, row, col).write_volatile(value) };
    for i in 0..n {
        for outer in 0..n {
            if kernel == "ijk" {
                store(i, outer, (0..n).map(|k| load(0, i, k) * load(1, k, outer)).sum());
            } else {
                let a = load(0, i, outer);
                (0..n).for_each(|j| store(i, j, a * load(1, outer, j) + load(2, i, j)));
            }
        }
    }
    black_box(memory);
}

struct Timed {
    seconds: f64,
    output: String,
}

fn time(command: &mut Command) -> Result<Timed> {
    let started = Instant::now();
    let output = command.output().map_err(|error| format!("{:?}: {error}", command.get_program()))?;
    let (seconds, text) =
        (started.elapsed().as_secs_f64(), String::from_utf8([output.stdout, output.stderr].concat())?);
    if output.status.success() { Ok(Timed { seconds, output: text }) } else { Err(text.into()) }
}

fn tilewright(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tilewright"));
    command.args(arguments.split(' ')).arg("--json");
    command
}

fn cachegrind(case: &Case, n: usize) -> Result<Command> {
    let mut command = Command::new("valgrind");
    command.args(["--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=/dev/null"]);
    command.arg(format!("--D1={},{},64", case.size, case.ways));
    command.args(case.has_l2.then(|| format!("--LL={L2_BYTES},16,64")));
    command.arg(std::env::current_exe()?).args(["loops", case.kernel, &n.to_string()]);
    Ok(command)
}

/// The best run of each command.
fn race(commands: &mut [Command]) -> Result<Vec<Timed>> {
    let mut best = commands.iter_mut().map(time).collect::<Result<Vec<_>>>()?;
    for _ in 1..ROUNDS {
        for (best, command) in best.iter_mut().zip(&mut *commands) {
            best.seconds = best.seconds.min(time(command)?.seconds);
        }
    }
    Ok(best)
}

fn cachegrind_misses(run: &Timed) -> Result<u64> {
    let count = run.output.split("D1  misses:").nth(1).and_then(|rest| rest.split_whitespace().next());
    Ok(count.ok_or("Cachegrind gave no count of misses")?.replace(',', "").parse()?)
}

fn kernels() -> Result<()> {
    println!(
        "kernel   cache                                      accesses      misses  M accesses/s  Cachegrind   ratio  without start-up"
    );
    for case in &CASES {
        let Case { kernel, n, size, ways, policy, .. } = *case;
        let cache = format!("size={}K,ways={ways},policy={policy}", size >> 10);
        let mut ours = tilewright(&format!("sim matmul --kernel {kernel} --shape {n} --cache {cache},line=64"));
        ours.args(case.has_l2.then(|| format!("--cache=size={L2_BYTES},ways=16,line=64")));
        let (mut commands, cache) = (vec![ours], if case.has_l2 { cache + " + L2" } else { cache });
        if case.beside_cachegrind {
            commands.extend([cachegrind(case, n)?, cachegrind(case, 0)?]);
        }
        let runs = race(&mut commands)?;
        let level = &serde_json::from_str::<Value>(&runs[0].output)?["runs"][0]["levels"][0];
        let [accesses, misses] = ["accesses", "misses"].map(|key| level[key].as_u64().unwrap_or(0));
        let rate = |seconds: f64| accesses as f64 / seconds / 1e6;
        print!("{kernel:8} {cache:38} {accesses:12} {misses:11} {:13.0}", rate(runs[0].seconds));
        if let [ours, theirs, start_up] = &runs[..] {
            let their_misses = cachegrind_misses(theirs)? - cachegrind_misses(start_up)?;
            if their_misses.abs_diff(misses) > misses / 100 {
                return Err(format!("Cachegrind counts {their_misses} misses, so it ran another workload").into());
            }
            let [whole, net] =
                [theirs.seconds, theirs.seconds - start_up.seconds].map(|seconds| seconds / ours.seconds);
            print!(" {:11.1} {whole:6.1}× {net:16.1}×", rate(theirs.seconds));
        }
        println!();
    }
    Ok(())
}

fn replay() -> Result<()> {
    let (folder, cache) = (tempfile::tempdir()?, "--cache size=32K,ways=8,line=64");
    let trace = folder.path().join("untiled.xdin");
    time(tilewright(&format!("sim matmul --kernel untiled --shape 160 {cache}")).arg("--emit-trace").arg(&trace))?;
    let mut command = tilewright(&format!("replay {cache}"));
    command.arg(&trace);
    let run = &race(&mut [command])?[0];
    let lines = serde_json::from_str::<Value>(&run.output)?["records"].as_u64().unwrap_or(0);
    println!("\nreplay of {lines} lines of xdin: {:.0} million lines a second", lines as f64 / run.seconds / 1e6);
    Ok(())
}

fn main() -> Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [mode, kernel, n] if mode == "loops" => compiled_loops(kernel, n.parse()?),
        _ => kernels().and_then(|()| replay())?,
    }
    Ok(())
}
