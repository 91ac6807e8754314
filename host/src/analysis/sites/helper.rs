//! Studies the causes on a second thread, so that they hardly slow the simulation down.

use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};

use super::causes::{Causes, Evidence, Note};
use super::counter::Batch;
use crate::machine::Machine;

/// Waking the thread costs as much as a few hundred notes.
const NOTES_AT_ONCE: usize = 8192;
const MOST_WAITING: usize = 8;

pub(super) struct Helper {
    worker: Worker,
    notes: Vec<Note>,
    /// The number of sites so far.
    pub sites: usize,
}

enum Worker {
    Thread {
        jobs: SyncSender<Job>,
        emptied: Receiver<Vec<Note>>,
        thread: JoinHandle<Causes>,
    },
    /// The system has refused a thread.
    Caller(Causes),
}

struct Job {
    notes: Vec<Note>,
    sites: usize,
    ends_warm_up: bool,
}

impl Job {
    fn run(mut self, causes: &mut Causes) -> Vec<Note> {
        causes.study(&self.notes, self.sites);
        if self.ends_warm_up {
            causes.forget();
        }
        self.notes.clear();
        self.notes
    }
}

impl Helper {
    pub fn new(machine: &Machine) -> Self {
        let ((jobs, waiting), (give_back, emptied)) = (sync_channel::<Job>(MOST_WAITING), channel());
        let mut causes = Causes::new(machine);
        let spawned = thread::Builder::new().name("causes".into()).spawn(move || {
            waiting.iter().for_each(|job| _ = give_back.send(job.run(&mut causes)));
            causes
        });
        let worker = spawned
            .map_or_else(|_| Worker::Caller(Causes::new(machine)), |thread| Worker::Thread { jobs, emptied, thread });
        Self { worker, notes: Vec::new(), sites: 0 }
    }

    /// Takes a batch that has run on `core`, and resets its outcomes.
    pub fn take(&mut self, batch: Batch<'_>, core: usize, is_counted: bool) {
        let ends_warm_up = batch.ends_warm_up;
        Note::take(batch, core, is_counted, &mut self.notes);
        if ends_warm_up || self.notes.len() >= NOTES_AT_ONCE {
            self.hand_over(ends_warm_up);
        }
    }

    pub fn hand_over(&mut self, ends_warm_up: bool) {
        let job = Job { notes: std::mem::take(&mut self.notes), sites: self.sites, ends_warm_up };
        self.notes = match &mut self.worker {
            Worker::Caller(causes) => job.run(causes),
            Worker::Thread { jobs, emptied, .. } => {
                // Sending fails only if the thread has panicked, which `finish` passes on.
                _ = jobs.send(job);
                emptied.try_recv().unwrap_or_default()
            }
        };
    }

    /// The evidence on each site.
    pub fn finish(mut self) -> Vec<Evidence> {
        self.hand_over(false);
        let causes = match self.worker {
            Worker::Caller(causes) => causes,
            Worker::Thread { jobs, thread, .. } => {
                drop(jobs);
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }
        };
        causes.finish()
    }
}
