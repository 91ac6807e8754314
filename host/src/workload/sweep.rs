//! Runs the same kernels over a grid of parameters.

use rayon::prelude::*;
use tilewright_core::schedule::Shape;

use super::error::Error;
use super::experiment::{CacheSetup, Experiment, Prepared};
use super::job::{Kernel, WordTraffic};
use crate::analysis::Study;

pub const MAX_POINTS: usize = 100_000;

/// A setting that a sweep can vary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Frames,
    Capacity,
    Tile,
    Pad,
    Size,
}

impl Parameter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Frames => "frames",
            Self::Capacity => "capacity",
            Self::Tile => "tile",
            Self::Pad => "pad",
            Self::Size => "size",
        }
    }

    fn set(self, experiment: &mut Experiment, value: usize) -> Result<(), Error> {
        match (self, &mut experiment.machine) {
            (Self::Frames, CacheSetup::Laboratory { frames, .. }) => *frames = value,
            (Self::Frames, _) => {
                return Err(Error::Sweep("frames belong to the laboratory; with --cache, vary capacity"));
            }
            (Self::Capacity, CacheSetup::Hardware { levels, .. }) => levels.0[0] = levels.0[0].resized(value as u64)?,
            (Self::Capacity, _) => return Err(Error::Sweep("capacity needs --cache; in the laboratory, vary frames")),
            (Self::Tile, _) => {
                experiment.tiles.pop();
                experiment.tiles.push(Shape::cube(value));
            }
            (Self::Pad, _) => experiment.pad = value,
            (Self::Size, _) => experiment.problem = experiment.problem.resized(value),
        }
        Ok(())
    }
}

/// A parameter and the values that it takes.
#[derive(Clone, Debug)]
pub struct Axis {
    pub parameter: Parameter,
    pub values: Vec<usize>,
}

/// One kernel at one point of the grid.
#[derive(Clone, Debug)]
pub struct Point {
    /// A value for each axis.
    pub values: Vec<usize>,
    pub kernel: Kernel,
    pub tile: Option<String>,
    /// The cost at each cache level, nearest first. The laboratory has one level.
    pub levels: Vec<Cost>,
    /// What the first level would miss if it were fully associative with optimal replacement.
    pub optimal_misses: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub accesses: u64,
    pub misses: u64,
    pub traffic: WordTraffic,
}

/// A checked grid, with the first axis outermost and the kernels innermost.
pub struct Sweep {
    runs: Vec<Run>,
    studies: Vec<Study>,
}

struct Run {
    values: Vec<usize>,
    kernel: Kernel,
    experiment: Experiment,
}

impl Sweep {
    /// Checks every point before any is run. `Optimal` is the only study whose result a sweep keeps.
    pub fn new(experiment: &Experiment, kernels: &[Kernel], axes: &[Axis], studies: Vec<Study>) -> Result<Self, Error> {
        let points = axes.iter().fold(kernels.len(), |points, axis| points.saturating_mul(axis.values.len()));
        if points > MAX_POINTS {
            return Err(Error::TooManyPoints { limit: MAX_POINTS });
        }
        if (1..axes.len()).any(|later| axes[..later].iter().any(|axis| axis.parameter == axes[later].parameter)) {
            return Err(Error::Sweep("a parameter is varied twice; list all its values in one --vary"));
        }
        let grid = axes.iter().fold(vec![Vec::new()], |grid, axis| {
            grid.iter()
                .flat_map(|outer| axis.values.iter().map(move |&value| [outer.as_slice(), &[value]].concat()))
                .collect()
        });
        let mut runs = Vec::with_capacity(points);
        for values in grid {
            let mut experiment = experiment.clone();
            axes.iter().zip(&values).try_for_each(|(axis, &value)| axis.parameter.set(&mut experiment, value))?;
            for &kernel in kernels {
                if let Prepared::Hardware(workload, _) = experiment.prepare(kernel)? {
                    workload.check(&studies)?;
                }
                runs.push(Run { values: values.clone(), kernel, experiment: experiment.clone() });
            }
        }
        Ok(Self { runs, studies })
    }

    pub fn points(&self) -> usize {
        self.runs.len()
    }

    /// Runs the points in parallel, and calls `done` after each.
    pub fn run(&self, done: impl Fn() + Sync) -> Result<Vec<Point>, Error> {
        self.runs.par_iter().with_max_len(1).map(|run| run.point(&self.studies).inspect(|_| done())).collect()
    }
}

impl Run {
    fn point(&self, studies: &[Study]) -> Result<Point, Error> {
        let (job, levels, optimal_misses) = match self.experiment.prepare(self.kernel)? {
            Prepared::Laboratory(lab) => {
                let outcome = lab.run(studies, |_, _| {})?;
                let counters = outcome.counters;
                let cost =
                    Cost { accesses: counters.accesses, misses: counters.misses(), traffic: lab.traffic(counters) };
                (lab.job, vec![cost], outcome.optimal_misses)
            }
            Prepared::Hardware(workload, levels) => {
                let analysis = workload.simulate(&levels.configs(), studies)?;
                let costs = analysis.levels.iter().map(|level| Cost {
                    accesses: level.counts.accesses,
                    misses: level.counts.misses,
                    traffic: workload.traffic(level),
                });
                (workload.job.clone(), costs.collect(), analysis.optimal_misses)
            }
        };
        Ok(Point { values: self.values.clone(), kernel: self.kernel, tile: job.tile_text(), levels, optimal_misses })
    }
}
