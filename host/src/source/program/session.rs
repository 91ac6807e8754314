//! Runs a program, and reads its threads' rings until it ends or is stopped.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, Instant};

use super::decoder::{Decoder, Thread};
use super::error::{Doing, Error};
use super::rings::{self, Order, RECORDS, RINGS, Ring, Rings, State};
use super::run::{self, Ending, RANDOM_ADDRESSES, Run, Settings, Stopper, send_signal};
use crate::analysis::Simulation;
use crate::system::progress;

/// Threads that run at the same time take turns of this many accesses, which is about as many as a core makes while one
/// line moves between cores.
const TURN: u64 = 8;
/// A thread that runs alone is read in pieces of this many records, after each of which it may overwrite them.
const PIECE: u64 = 2048;
const CHECK_EVERY: Duration = Duration::from_millis(2);
/// Processes that outlive the program are recorded for this long.
const LINGER: Duration = Duration::from_secs(5);
/// A child that has been forked as the program ends has this long to show itself.
const BIRTH: Duration = Duration::from_millis(500);
/// A warning names this many functions.
const MOST_NAMED: usize = 3;

pub fn run(command: &mut Command, settings: &Settings<'_>) -> Result<Run, Error> {
    let rings = Rings::new(settings.function.is_some())?;
    let pipeline = Simulation::on(settings.machine.clone())?.with(settings.study).pipeline()?;
    let decoder = Decoder::new(pipeline, settings.function.map(String::from));
    let mut reader = Reader { decoder, threads: (0..RINGS).map(|_| None).collect(), cores: settings.machine.cores };

    let mut stopper = Stopper::new(settings.timeout)?;
    let program = command.get_program().display().to_string();
    let has_fixed_addresses = fix_addresses(command);
    let mut child = command.env(rings::VARIABLE, rings.path()).spawn().doing(&program)?;

    let is_still_recording =
        || rings.has_thread_without_ring() || rings.used().any(|it| it.state() == State::Live && is_running(it.pid()));
    let (mut checked, mut ended, mut quiet_since) = (Instant::now(), None, None);
    let status = loop {
        // Reading close behind a thread would take the lines that it is writing from its core, so it gets a head start.
        let is_idle = reader.read_round(&rings) < PIECE;
        if is_idle || checked.elapsed() > CHECK_EVERY {
            let status = child.try_wait().doing("waiting for the program")?;
            if rings.processes() > 0 {
                stopper.start("accesses");
            }
            stopper
                .due_signal(status.is_none())
                .into_iter()
                .for_each(|signal| _ = send_signal(child.id().into(), signal));
            if let Some(status) = status {
                let waited = ended.get_or_insert_with(Instant::now).elapsed();
                // A child is expected before its parent ends and until it has a ring, so one of these looks finds it.
                let (was_expecting, is_recording) = (rings.expects_child(), is_still_recording());
                quiet_since = (!is_recording).then(|| quiet_since.unwrap_or_else(Instant::now));
                let patience = if was_expecting || rings.expects_child() { BIRTH } else { Duration::ZERO };
                let is_over = quiet_since.is_some_and(|since| since.elapsed() >= patience);
                if stopper.is_stopping() || waited > LINGER || is_over {
                    break status;
                }
            }
            if checked.elapsed() > CHECK_EVERY {
                reader.end_dead_threads(&rings);
                checked = Instant::now();
            }
        }
        if is_idle {
            std::thread::sleep(Duration::from_micros(if stopper.started.is_some() { 30 } else { 1000 }));
        }
    };
    let has_left_processes = !stopper.is_stopping() && is_still_recording();
    // A process that the program has left running could fill its ring for ever, so only what is there now is read.
    reader.read_all(&rings);
    rings.order(if stopper.is_stopping() { Order::Stop } else { Order::LetGo });
    let ending = stopper.ending(status);

    let Decoder { threads_seen, accesses_seen, has_garbled_records, .. } = reader.decoder;
    if rings.processes() == 0 {
        return Err(Error::NotInstrumented { program, status: ending.to_string() });
    } else if !accesses_seen && ending == Ending::Exited(0) {
        return Err(Error::NoAccesses { status: ending.to_string() });
    }
    let not_rebuilt = reader.decoder.catalogue().functions_not_rebuilt();
    let analysis = reader.decoder.finish()?;
    run::check_function(&analysis, settings.function)?;
    let gaps = [
        (rings.threads_turned_away() > 0, "more than 256 threads ran at once, and the others were not recorded"),
        (has_left_processes, "the program left a process running, and the rest of its work was not recorded"),
        (rings.has_lost_accesses(), "a signal's handler interrupted the recorder, and its accesses were lost"),
        (has_garbled_records, "the program overwrote the recorder's memory, so some records were lost"),
    ];
    let warnings = [
        (!not_rebuilt.is_empty(), &*warning_of(&not_rebuilt)),
        (
            rings.has_gcc_code(),
            "GCC instruments before it vectorises or swaps loops, and leaves out variables at fixed addresses, so counts \
             can be too high or too low",
        ),
        (!has_fixed_addresses, RANDOM_ADDRESSES),
    ];
    let [gaps, warnings] = [&gaps[..], &warnings]
        .map(|all| all.iter().filter(|&&(applies, _)| applies).map(|&(_, sentence)| sentence.into()).collect());
    Ok(Run { analysis, ending, threads: threads_seen, gaps, warnings, has_pinned_seeds: false, sample: None })
}

fn warning_of(not_rebuilt: &BTreeSet<String>) -> String {
    let mut names: Vec<String> = not_rebuilt.iter().take(MOST_NAMED).map(|name| format!("`{name}`")).collect();
    names.extend((not_rebuilt.len() > MOST_NAMED).then(|| format!("and {} more", not_rebuilt.len() - MOST_NAMED)));
    format!(
        "some of the program's own functions weren't built with `tilewright cc`, so their accesses are missing: {}. \
         Rebuild the object files and static libraries that hold them",
        names.join(", ")
    )
}

/// Turns address randomisation off for the command, so that its counts repeat. Returns whether the system allows that.
fn fix_addresses(command: &mut Command) -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: `personality` takes no pointer, and may be called between `fork` and `exec`.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            libc::personality((libc::personality(run::QUERY_PERSONALITY) | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong);
            Ok(())
        });
    }
    let _ = command;
    run::can_fix_addresses()
}

/// Whether a process can still do work. A signal also reaches a zombie, which has ended but has not been waited for.
fn is_running(pid: u64) -> bool {
    // Only Linux has this file. The state follows the program's name, which is in parentheses.
    let stat = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let is_zombie = stat.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" Z"));
    !is_zombie && send_signal(pid, 0)
}

/// A thread that has a ring, and the simulated core that it runs on.
struct Running {
    thread: Thread,
    core: usize,
}

struct Reader {
    decoder: Decoder,
    /// An entry for each ring.
    threads: Vec<Option<Running>>,
    cores: usize,
}

impl Reader {
    /// Reads some records of each thread that has any, and returns how many.
    fn read_round(&mut self, rings: &Rings) -> u64 {
        let mut waiting = Vec::new();
        for (index, ring) in rings.used().enumerate() {
            match (ring.state(), &self.threads[index]) {
                (State::Unused, _) => {}
                (_, None) => {
                    self.start_thread(index, ring, rings);
                    return PIECE;
                }
                (state, Some(running)) => match unread(ring, running) {
                    0 if state == State::Finished && !ring.expects_child() => self.end_thread(index, ring),
                    0 => {}
                    count => waiting.push((index, ring, count)),
                },
            }
        }
        // Each thread gets as far as the slowest, as it would on a core of its own. One that has hardly anything to
        // give is probably blocked, and doesn't hold the others back.
        let busy = || waiting.iter().map(|&(_, _, count)| count).filter(|&count| count >= PIECE / 8);
        let (length, turn) = (busy().min().unwrap_or(PIECE).min(PIECE), if waiting.len() > 1 { TURN } else { PIECE });
        let ends: Vec<u64> =
            waiting.iter().map(|&(index, _, count)| self.position(index) + count.min(length)).collect();
        for _ in 0..length.div_ceil(turn) {
            for (&(index, ring, _), &end) in waiting.iter().zip(&ends) {
                self.read(index, ring, end.min(self.position(index) + turn));
            }
        }
        waiting.iter().for_each(|&(index, ring, _)| ring.release(self.position(index)));
        let records = waiting.iter().map(|&(_, _, count)| count.min(length)).sum();
        progress::advance(records);
        records
    }

    fn position(&self, index: usize) -> u64 {
        self.threads[index].as_ref().map_or(0, |running| running.thread.position)
    }

    fn read(&mut self, index: usize, ring: Ring<'_>, end: u64) {
        if let Some(Running { thread, core }) = self.threads[index].as_mut().filter(|it| it.thread.position < end) {
            self.decoder.read(thread, *core, ring, end);
        }
    }

    /// Reads everything that the known threads have written so far.
    fn catch_up(&mut self, rings: &Rings) {
        for (index, ring) in rings.used().enumerate() {
            if let Some(running) = &self.threads[index] {
                self.read(index, ring, running.thread.position + unread(ring, running));
                ring.release(self.position(index));
            }
        }
    }

    /// Reads what is left once the program has ended. A full ring takes a few rounds, and so does each new thread.
    fn read_all(&mut self, rings: &Rings) {
        for _ in 0..RINGS + 8 * RECORDS / PIECE as usize {
            if self.read_round(rings) == 0 {
                break;
            }
        }
        self.catch_up(rings);
    }

    fn start_thread(&mut self, index: usize, ring: Ring<'_>, rings: &Rings) {
        // Whatever its creator did before starting it, such as allocating its data, must come first.
        self.catch_up(rings);
        let load = |core: &usize| self.threads.iter().flatten().filter(|running| running.core == *core).count();
        let core = (0..self.cores).min_by_key(load).unwrap_or(0);
        self.threads[index] = Some(Running { thread: Thread::new(ring), core });
        self.read(index, ring, 1);
    }

    fn end_thread(&mut self, index: usize, ring: Ring<'_>) {
        if let Some(running) = self.threads[index].take() {
            self.decoder.end_thread(running.thread);
            ring.free();
        }
    }

    /// Frees the rings of processes that have exited, crashed, or executed another program.
    fn end_dead_threads(&mut self, rings: &Rings) {
        let is_known = |(index, _): &(usize, Ring<'_>)| self.threads[*index].is_some();
        let known: Vec<_> = rings.used().enumerate().filter(is_known).collect();
        let is_replaced =
            |ring: Ring<'_>| known.iter().any(|(_, it)| it.pid() == ring.pid() && it.process() > ring.process());
        // Finding a process that has ended but hasn't been waited for takes longer, so that waits until rings are scarce.
        let is_gone = |pid| if known.len() > RINGS / 4 { !is_running(pid) } else { !send_signal(pid, 0) };
        let can_end = |ring: Ring<'_>| (is_replaced(ring) || is_gone(ring.pid())) && !ring.expects_child();
        let dead: Vec<_> = known.iter().filter(|(_, ring)| can_end(*ring)).collect();
        // A child that hasn't been met yet still needs its parent's address space.
        if rings.used().enumerate().any(|(index, ring)| ring.state() != State::Unused && self.threads[index].is_none())
        {
            return;
        }
        if dead.is_empty() && rings.used().filter(|ring| ring.is_in_use()).count() == RINGS {
            rings.note_that_none_can_be_freed();
        }
        for &(index, ring) in dead {
            if self.threads[index].as_ref().is_some_and(|running| unread(ring, running) == 0) {
                self.end_thread(index, ring);
            }
        }
    }
}

/// The program could have written anything to the head.
fn unread(ring: Ring<'_>, running: &Running) -> u64 {
    ring.head().saturating_sub(running.thread.position).min(RECORDS as u64)
}
