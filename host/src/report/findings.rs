//! A finding as a sentence.

use std::path::Path;

use serde::Serialize;
use tilewright_core::memory::AccessKind;

use crate::analysis::sites::{Cause, Cure, Data, DataKind, Finding, Profile, Trial};
use crate::files::source::Sources;
use crate::machine::level_name;
use crate::table::{binary_size, thousands};

#[derive(Serialize)]
pub struct FindingReport<'a> {
    kind: &'static str,
    file: Option<&'a str>,
    line: Option<u32>,
    function: &'a str,
    data: &'a str,
    pub message: String,
    misses: u64,
    /// The misses that are predicted with the cure, if one was simulated and helped.
    misses_after_cure: Option<u64>,
    pub estimated_stall_cycles: u64,
    /// The text of the line.
    pub source: Option<String>,
}

pub fn report<'a>(finding: &Finding, Profile { catalogue, .. }: &'a Profile) -> FindingReport<'a> {
    let (location, data) = (catalogue.location(finding.location), catalogue.data(finding.data));
    let (file, line, misses) = (location.file.as_deref(), location.line, rounded(finding.misses));
    let (kind, trial, explanation) = match &finding.cause {
        Cause::Conflict { level, rivals, trial } => {
            let names: Vec<String> =
                rivals.iter().filter(|&&it| it != finding.data).map(|&it| quoted(catalogue.data(it))).collect();
            let rivals = match &names[..] {
                _ if matches!(trial, Some(Trial { cure: Cure::PadRows { .. }, .. })) => String::new(),
                [] if rivals.is_empty() => String::new(),
                [] => ", as its blocks fall in the same sets".into(),
                [first @ .., _, _, _, _, _] if !first.is_empty() => {
                    format!(", with {} and {} others", names[..4].join(", "), names.len() - 4)
                }
                names => format!(", with {}", names.join(", ")),
            };
            let cure = trial
                .map_or_else(|| "No padding that was tried helped; use fewer of these lines at a time.".into(), cure);
            ("conflict", *trial, format!("{misses} conflict misses in {}{rivals}. {cure}", level_name(*level)))
        }
        Cause::Capacity { level, bytes_needed } => {
            let cure = match finding.stride {
                Some(_) => "Swap the loops or tile them, so that each line is used up while it is cached.",
                None => "Make the data smaller, or visit it in order or in parts that fit.",
            };
            let (level, size) = (level_name(*level), binary_size(*bytes_needed));
            (
                "capacity",
                None,
                format!("{misses} capacity misses, mostly in {level}. A cache of {size} would hold them. {cure}"),
            )
        }
        Cause::UnusedBytes { used, line } => {
            let cure = match finding.stride {
                Some(stride) if stride > 8 * line => "Swap the loops, or transpose the data.",
                _ => "Keep the fields that are used together in an array of their own.",
            };
            (
                "unused_bytes",
                None,
                format!("it uses {used} of the {line} bytes in each of the {misses} lines that it fetches. {cure}"),
            )
        }
        Cause::FalseSharing { trial } => {
            let cure = trial.map_or_else(|| "Give each thread's data a line of its own.".into(), cure);
            (
                "false_sharing",
                *trial,
                format!("{misses} false sharing misses, as threads write different bytes of one line. {cure}"),
            )
        }
        Cause::Tlb { page } => {
            let cure = "Touch fewer pages at a time, or use huge pages.";
            ("tlb", None, format!("{misses} TLB misses, with pages of {}. {cure}", binary_size(*page)))
        }
    };
    let who = if file.is_some() { place(file, line) } else { location.function.clone() };
    let verb = if finding.kind == AccessKind::Load { "reads" } else { "writes" };
    let origin = match (data.kind, &data.file) {
        (DataKind::Heap, Some(file)) => format!(" (allocated at {})", place(Some(file), data.line)),
        (_, Some(file)) => format!(" (declared at {})", place(Some(file), data.line)),
        (_, None) => String::new(),
    };
    let stride = finding.stride.map_or(String::new(), |stride| format!(" with a stride of {stride} bytes"));
    let text = |(file, line): (&str, u32)| {
        Some(Sources::default().lines(file)?.get(line as usize - 1)?.trim().chars().take(200).collect())
    };
    FindingReport {
        kind,
        file,
        line,
        function: &location.function,
        data: &data.name,
        message: format!("{who} {verb} {}{origin}{stride}: {explanation}", quoted(data)),
        misses: finding.misses,
        misses_after_cure: trial.map(|trial| trial.misses_left),
        estimated_stall_cycles: finding.estimated_stall_cycles,
        source: file.zip(line).and_then(text),
    }
}

fn cure(Trial { cure, misses_left }: Trial) -> String {
    let change = match cure {
        Cure::PadRows { pad, .. } => format!("rows padded by {pad} bytes"),
        Cure::Stagger { step } => format!("each array starting {step} bytes further into its page than the last"),
        Cure::Separate { line, .. } => format!("each thread's data aligned to {line} bytes"),
    };
    format!("With {change}, {}.", rounded(misses_left))
}

/// A variable's name in backquotes. A description in brackets, such as `(stack)`, becomes plain words.
fn quoted(data: &Data) -> String {
    match data.name.strip_prefix('(') {
        None => format!("`{}`", data.name),
        Some(_) if data.kind == DataKind::Heap => "a heap block".into(),
        Some(_) if data.kind == DataKind::Other => "memory of unknown origin".into(),
        Some(words) => format!("the {}", words.trim_end_matches(')')),
    }
}

/// A file's name and a line, such as `blur.c:14`.
pub fn place(file: Option<&str>, line: Option<u32>) -> String {
    let name = file.and_then(|file| Path::new(file).file_name()).map_or("-".into(), |name| name.to_string_lossy());
    line.map_or_else(|| name.to_string(), |line| format!("{name}:{line}"))
}

/// A count to two or three digits, such as `4.1 M`.
fn rounded(count: u64) -> String {
    match count as f64 / 1e6 {
        ..0.1 => thousands(count),
        millions @ ..1.0 => format!("{millions:.2} M"),
        millions @ ..100.0 => format!("{millions:.1} M"),
        millions => format!("{} M", thousands(millions.round() as u64)),
    }
}
