//! Every expected count in `tests/conformance`.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use tilewright::analysis::{Simulation, Study};
use tilewright::trace::{Format, Reader};
use tilewright_core::cache::{CacheConfig, Counters, Policies, Replacement, StoreMiss, Ways, WritePolicy};
use tilewright_core::kernel::{matmul, transpose};
use tilewright_core::lab::{Lab, Setup};
use tilewright_core::matrix::Size;
use tilewright_core::schedule::{Shape, Tiling};

#[derive(Debug)]
struct Row(HashMap<String, String>);

impl Row {
    fn numbers<const N: usize>(&self, columns: [&str; N]) -> [usize; N] {
        columns.map(|column| self.0[column].parse().unwrap())
    }

    fn setup(&self) -> Setup {
        let [line_words, frames] = self.numbers(["line_words", "frames"]);
        Setup::new(line_words, frames)
    }

    fn check<const N: usize>(&self, columns: [&str; N], found: [u64; N]) {
        assert_eq!(found, self.numbers(columns).map(|number| number as u64), "{columns:?} of {self:?}");
    }

    fn check_counters(&self, counters: Counters) {
        let Counters { accesses, hits, reads, eviction_writes, flush_writes, evictions, peak_lines, .. } = counters;
        let columns = ["accesses", "hits", "reads", "eviction_writes", "flush_writes", "evictions", "peak_lines"];
        self.check(columns, [accesses, hits, reads, eviction_writes, flush_writes, evictions, peak_lines]);
    }
}

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "conformance", name].iter().collect()
}

fn rows(name: &str, count: usize) -> Vec<Row> {
    let rows: Vec<Row> =
        csv::Reader::from_path(path(name)).unwrap().deserialize().map(|row| Row(row.unwrap())).collect();
    assert_eq!(rows.len(), count);
    rows
}

/// Entries with no symmetry, so that exchanged indices change the result.
fn entries(count: usize, step: i32) -> Vec<i32> {
    (0..count as i32).map(|index| (index * step + 11) % 1999 - 999).collect()
}

#[test]
fn products() {
    let mut lab = Lab::<i32>::new();
    for row in rows("matmul.csv", 984) {
        let [rows, inner, cols, tile] = row.numbers(["rows", "inner", "cols", "tile"]);
        let (shape, a, b) = (Shape::new(rows, inner, cols), entries(rows * inner, 37), entries(inner * cols, 59));
        let report = match row.0["kernel"].as_str() {
            "untiled" => lab.matmul(row.setup(), &matmul::untiled(), shape, &a, &b, ()),
            "tiled" => lab.matmul(row.setup(), &matmul::tiled(Tiling::cubes(tile)), shape, &a, &b, ()),
            _ => lab.matmul(row.setup(), &matmul::recursive(tile), shape, &a, &b, ()),
        };
        let report = report.unwrap();
        row.check_counters(report.counters);
        let dot =
            |entry: usize| (0..inner).map(|k| a[entry / cols * inner + k] * b[k * cols + entry % cols]).sum::<i32>();
        assert!(report.values().eq((0..rows * cols).map(dot)), "{row:?}");
    }
}

#[test]
fn transposes() {
    let mut lab = Lab::<i32>::new();
    for row in rows("transpose.csv", 650) {
        let [rows, cols] = row.numbers(["rows", "cols"]);
        let (size, a) = (Size::new(rows, cols), entries(rows * cols, 37));
        let report = match row.0["kernel"].as_str() {
            "row_major" => lab.transpose(row.setup(), &transpose::row_major(), size, &a, ()),
            _ => lab.transpose(row.setup(), &transpose::recursive(1), size, &a, ()),
        };
        let report = report.unwrap();
        row.check_counters(report.counters);
        assert!(report.values().eq((0..rows * cols).map(|entry| a[entry % rows * cols + entry / rows])), "{row:?}");
        row.check(["calls", "max_depth"], [report.recursion.calls, report.recursion.max_depth as u64]);
    }
}

fn config(text: &str) -> CacheConfig {
    let keys: HashMap<&str, &str> = text.split(',').filter_map(|pair| pair.split_once('=')).collect();
    let says = |key, value| keys.get(key) == Some(&value);
    let policies = Policies::new(
        if says("policy", "fifo") { Replacement::Fifo } else { Replacement::Lru },
        if says("write", "through") { WritePolicy::Through } else { WritePolicy::Back },
        if says("miss", "around") { StoreMiss::Around } else { StoreMiss::Allocate },
    );
    let size = keys["size"].trim_end_matches('K').parse::<u64>().unwrap() * 1024;
    let ways = keys["ways"].parse().map_or(Ways::Full, Ways::Count);
    CacheConfig::new(size, ways, keys["line"].parse().unwrap()).unwrap().with_policies(policies).unwrap()
}

#[test]
fn hardware_caches() {
    for row in rows("hardware.csv", 147) {
        let configs: Vec<CacheConfig> = row.0["caches"].split(' ').map(config).collect();
        let mut simulation = Simulation::new(&configs).unwrap().with(Study::Classes);
        let mut tracer = simulation.start().unwrap();
        let mut reader = Reader::new(File::open(path(&row.0["trace"])).unwrap(), Format::Xdin);
        while let Some(records) = reader.next_batch().unwrap() {
            tracer.replay(records.iter().copied()).unwrap();
        }
        let level = &tracer.finish().unwrap().levels[row.numbers(["level"])[0] - 1];
        let (counts, classes) = (level.counts, level.classes.unwrap());
        row.check(
            ["accesses", "misses", "bytes_in", "bytes_out"],
            [counts.accesses, counts.misses, counts.bytes_in, counts.bytes_out],
        );
        row.check(["compulsory", "capacity", "conflict"], [classes.compulsory, classes.capacity, classes.conflict]);
    }
}
