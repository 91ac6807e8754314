//! The result of `machine`.

use super::bench::figure;
use super::document::{Document, Report, Topic};
use crate::measure::survey::Survey;
use crate::table::{Table, binary_size};

const LEVELS: Topic = Topic { heading: "Caches and memory, from one core", lead: "" };

impl Report for Survey {
    fn document(&self) -> Document {
        let mut document = Document::new("machine", &self.machine.cpu);
        document.fact(
            "system",
            format!("{}, {} cores at about {:.1} GHz", self.machine.system, self.cores, self.gigahertz),
        );
        let [wide, narrow] = [self.peak_gflops_f64, self.peak_gflops_f32].map(figure);
        document.fact(
            "peak",
            format!("{wide} GFLOP/s in f64 and {narrow} in f32, on one core with {}", self.machine.backend),
        );

        let mut table = Table::new(["level", "size", "ways", "line", "latency ns", "cycles", "GB/s"]);
        for (depth, speed) in self.levels.iter().enumerate() {
            let cache = self.machine.caches.get(depth);
            let geometry = [
                cache.map(|cache| binary_size(cache.bytes as u64)),
                cache.and_then(|cache| cache.ways).map(|ways| ways.to_string()),
                cache.and_then(|cache| cache.line_bytes).map(|bytes| binary_size(bytes as u64)),
            ];
            let measured = [
                figure(speed.latency_nanoseconds),
                format!("{:.0}", speed.latency_cycles),
                figure(speed.gigabytes_per_second),
            ];
            table.row([speed.level.clone()].into_iter().chain(geometry.map(Option::unwrap_or_default)).chain(measured));
        }
        let section = document.section(LEVELS);
        section.table(table);
        section
            .note("Sizes are as the system reports them, and are what `--cache host` simulates. The rest is measured.");
        document
    }
}
