//! Weighs the evidence, and picks the few causes of misses that matter.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use tilewright_core::memory::AccessKind;

use super::catalogue::{DataId, LocationId};
use super::causes::{Evidence, Share};
use super::cures::{Cure, Rehearsal, Trial};
use super::outcome::LEVELS;
use super::windows::{Kept, Windows};
use crate::analysis::Error;
use crate::machine::Machine;

const MOST_FINDINGS: usize = 12;
/// A finding must account for a 25th of the run, where an access takes one cycle beside its stall.
const LEAST_SHARE: u64 = 25;
/// Below this many cycles, about 20 µs, nothing is worth a change.
const LEAST_STALL: u64 = 60_000;

#[derive(Clone, Debug)]
pub enum Cause {
    /// `rivals` are the other data that compete for the same sets. It has `data` itself if its own blocks do.
    Conflict {
        level: usize,
        rivals: Vec<DataId>,
        trial: Option<Trial>,
    },
    /// A cache of `bytes_needed` would hold four fifths of these lines until their next use.
    Capacity {
        level: usize,
        bytes_needed: u64,
    },
    UnusedBytes {
        used: u64,
        line: u64,
    },
    FalseSharing {
        trial: Option<Trial>,
    },
    Tlb {
        page: u64,
    },
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub cause: Cause,
    pub data: DataId,
    /// The line that contributes most, with what it does and its stride in bytes.
    pub location: LocationId,
    pub kind: AccessKind,
    pub stride: Option<u64>,
    /// The misses of all the lines that access this data with this cause. For unused bytes, the lines fetched.
    pub misses: u64,
    pub estimated_stall_cycles: u64,
}

pub(super) struct Inquiry<'a> {
    pub machine: &'a Machine,
    pub windows: &'a Windows,
    /// Each has an entry for each site.
    pub evidence: &'a [Evidence],
    pub locations: &'a [LocationId],
    pub data_of: &'a [DataId],
    /// The accesses of the run, plus its estimated stall.
    pub cycles: u64,
}

/// One cause's share of the misses of one piece of data.
struct Suspect {
    data: DataId,
    share: Share,
    /// The site with the largest part of it.
    site: usize,
}

impl Inquiry<'_> {
    pub fn findings(&self) -> Result<Vec<Finding>, Error> {
        let mut findings = self.conflicts()?;
        findings.extend(self.false_sharing()?);
        findings.extend(self.capacity().chain(self.unused_bytes()).chain(self.tlb()));
        findings.retain(|finding| self.matters(finding.estimated_stall_cycles));
        findings.sort_by_key(|finding| Reverse(finding.estimated_stall_cycles));
        // What is small beside another cause on the same data can wait until that one has been cured.
        let mut largest = BTreeMap::new();
        findings
            .retain(|it| 8 * it.estimated_stall_cycles >= *largest.entry(it.data).or_insert(it.estimated_stall_cycles));
        findings.truncate(MOST_FINDINGS);
        Ok(findings)
    }

    fn matters(&self, stall: u64) -> bool {
        // A microcontroller, which is what has a memory map, is slower and is often asked about one short call.
        let least = if self.machine.memory.is_empty() { LEAST_STALL } else { LEAST_STALL / 30 };
        stall >= least.max(self.cycles / LEAST_SHARE)
    }

    fn line_bytes(&self) -> u64 {
        self.machine.levels[0].config.line_bytes()
    }

    /// Sums a cause by data, and lists the largest first.
    fn suspects(&self, share_of: impl Fn(&Evidence) -> Share) -> Vec<Suspect> {
        let mut by_data = BTreeMap::new();
        for (site, share) in self.evidence.iter().map(&share_of).enumerate().filter(|(_, share)| share.stall > 0) {
            let data = self.data_of[site];
            let suspect = by_data.entry(data).or_insert(Suspect { data, share: Share::default(), site });
            suspect.share = suspect.share.plus(share);
            if share.stall > share_of(&self.evidence[suspect.site]).stall {
                suspect.site = site;
            }
        }
        let mut suspects: Vec<_> = by_data.into_values().collect();
        suspects.sort_by_key(|suspect| Reverse(suspect.share.stall));
        suspects
    }

    fn finding(&self, &Suspect { data, share, site }: &Suspect, cause: Cause) -> Finding {
        let evidence = &self.evidence[site];
        Finding {
            cause,
            data,
            location: self.locations[site],
            kind: if 2 * evidence.store_fills > evidence.fills { AccessKind::Store } else { AccessKind::Load },
            stride: evidence.stride().filter(|&stride| stride > self.line_bytes()),
            misses: share.misses,
            estimated_stall_cycles: share.stall,
        }
    }

    fn rehearsal(&self, data: DataId) -> Rehearsal<'_> {
        let windows = self.windows.worst_for(|kept| self.data_of[kept.site.index()] == data);
        Rehearsal { machine: self.machine, windows, data_of: self.data_of }
    }

    fn conflicts(&self) -> Result<Vec<Finding>, Error> {
        let (mut suspects, mut findings) = (self.suspects(|evidence| total(evidence, conflicts_at)), Vec::new());
        // Many arrays that collide may each have a small share, so a suspect is dropped only if all together are too few.
        while findings.len() < MOST_FINDINGS
            && self.matters(suspects.iter().map(|suspect| suspect.share.stall).sum())
            && self.matters(32 * suspects[0].share.stall)
        {
            let mut suspect = suspects.remove(0);
            let (evidence, line) = (&self.evidence[suspect.site], self.line_bytes());
            let (level, rehearsal) = (costliest_level(evidence, conflicts_at), self.rehearsal(suspect.data));
            let Collisions { rivals, distance } = self.collisions(&rehearsal, suspect.data);

            // A stride that leads from one block to the next is no row.
            let stays_in_block = distance.is_some() || !rivals.contains(&suspect.data);
            let row = evidence
                .stride()
                .filter(|_| stays_in_block)
                .or(distance)
                .filter(|row| row % line == 0 && *row >= 4 * line);
            let pad = self.machine.levels[level].config.line_bytes();
            let padding = row.map(|row| Cure::PadRows { start: evidence.block_start, row, pad });
            let try_padding = |cure| rehearsal.try_cure(cure, &[suspect.data], level, suspect.share.misses);
            let mut trial = padding.map(try_padding).transpose()?.flatten();
            if trial.is_none() && !rivals.is_empty() {
                let is_rival = |other: &Suspect| rivals.contains(&other.data);
                let together =
                    suspects.iter().filter(|it| is_rival(it)).fold(suspect.share, |sum, it| sum.plus(it.share));
                let all = [&rivals[..], &[suspect.data]].concat();
                trial = rehearsal.try_cure(Cure::Stagger { step: pad }, &all, level, together.misses)?;
                if trial.is_some() {
                    suspect.share = together;
                    suspects.retain(|other| !is_rival(other));
                }
            }
            // Any scattered pattern has a few conflicts beside its capacity misses, and no change of layout removes them.
            if trial.is_some() || total(evidence, conflicts_at).stall > 2 * total(evidence, capacity_at).stall {
                findings.push(self.finding(&suspect, Cause::Conflict { level, rivals, trial }));
            }
        }
        Ok(findings)
    }

    /// Looks at the misses that come just before those of `data`, and fall in the same set of the first level.
    fn collisions(&self, rehearsal: &Rehearsal<'_>, data: DataId) -> Collisions {
        const LOOK_BACK: usize = 64;
        let first = self.machine.levels[0].config;
        let set = |kept: &Kept| kept.address / first.line_bytes() % first.sets() as u64;
        let (mut rivals, mut distances, mut looks) = (BTreeMap::new(), BTreeMap::new(), 0);
        for window in &rehearsal.windows {
            let missed: Vec<&Kept> = window.iter().filter(|kept| kept.missed()).collect();
            let own = missed.windows(LOOK_BACK).filter(|run| rehearsal.data(run[LOOK_BACK - 1]) == data);
            for run in own.step_by(7).take(500) {
                let Some((last, earlier)) = run.split_last() else { continue };
                let same_set = earlier.iter().rev().filter(|it| set(it) == set(last) && it.core == last.core);
                let (own, others): (Vec<&Kept>, Vec<&Kept>) =
                    same_set.partition(|it| rehearsal.data(it) == data && it.block == last.block);
                others.iter().for_each(|other| *rivals.entry(rehearsal.data(other)).or_insert(0) += 1);
                let lines_apart =
                    own.iter().map(|it| (it.address / first.line_bytes()).abs_diff(last.address / first.line_bytes()));
                lines_apart
                    .filter(|&lines| lines > 0)
                    .min()
                    .into_iter()
                    .for_each(|lines| *distances.entry(lines).or_insert(0) += 1);
                looks += 1;
            }
        }
        let commonest = distances.into_iter().filter(|&(_, count)| 3 * count > looks).max_by_key(|&(_, count)| count);
        Collisions {
            rivals: rivals.into_iter().filter(|&(_, count)| 3 * count > looks).map(|(data, _)| data).collect(),
            distance: commonest.map(|(lines, _)| lines * first.line_bytes()),
        }
    }

    fn false_sharing(&self) -> Result<Vec<Finding>, Error> {
        let line = self.machine.levels.iter().map(|level| level.config.line_bytes()).max().unwrap_or(1);
        let investigate = |suspect: Suspect| {
            let rehearsal = self.rehearsal(suspect.data);
            // One thread's share of the data is at most the least distance between two threads' first addresses.
            let mut firsts = BTreeMap::new();
            let own = rehearsal
                .windows
                .iter()
                .copied()
                .flatten()
                .filter(|kept| kept.missed() && rehearsal.data(kept) == suspect.data);
            own.for_each(|kept| {
                _ = firsts
                    .entry(kept.core)
                    .and_modify(|first: &mut u64| *first = kept.address.min(*first))
                    .or_insert(kept.address)
            });
            let distances = firsts.values().flat_map(|left| firsts.values().map(|right| left.abs_diff(*right)));
            let element = distances.filter(|&distance| distance > 0).min().unwrap_or(line).min(line);
            let trial =
                rehearsal.try_cure(Cure::Separate { element, line }, &[suspect.data], 0, suspect.share.misses)?;
            Ok(self.finding(&suspect, Cause::FalseSharing { trial }))
        };
        let suspects = self.suspects(|evidence| evidence.false_sharing).into_iter();
        suspects.take_while(|suspect| self.matters(suspect.share.stall)).map(investigate).collect()
    }

    fn capacity(&self) -> impl Iterator<Item = Finding> {
        // Where a site takes one small field from each element of an array, the waste is the better explanation.
        let takes_a_field = |evidence: &Evidence| self.waste(evidence).is_some() && self.has_short_stride(evidence);
        let share_of = move |evidence: &Evidence| {
            total(evidence, capacity_at).scaled(1, 1 + u64::from(takes_a_field(evidence)) * 2)
        };
        // That discount only ranks a finding. The misses that it reports are counted in full.
        let in_full = self.suspects(|evidence| total(evidence, capacity_at));
        self.suspects(share_of)
            .into_iter()
            .map(move |suspect| {
                let level = costliest_level(&self.evidence[suspect.site], capacity_at);
                let sizes = &self.evidence[suspect.site].samples[level].by_size_needed;
                let (all, mut held) = (sizes.iter().sum::<u64>(), 0);
                let size = sizes.iter().position(|count| {
                    held += count;
                    5 * held >= 4 * all
                });
                let misses = in_full.iter().find(|it| it.data == suspect.data).map_or(0, |it| it.share.misses);
                let cause = Cause::Capacity { level, bytes_needed: self.line_bytes() << size.unwrap_or(0) };
                Finding { misses, ..self.finding(&suspect, cause) }
            })
            .take(MOST_FINDINGS)
    }

    fn has_short_stride(&self, evidence: &Evidence) -> bool {
        evidence.stride().is_some_and(|stride| stride <= 8 * self.line_bytes())
    }

    /// The share of its lines that a site leaves unused, if that is most of them.
    fn waste(&self, evidence: &Evidence) -> Option<f64> {
        evidence.share_used().map(|used| 1.0 - used).filter(|&waste| waste >= 0.6)
    }

    fn unused_bytes(&self) -> impl Iterator<Item = Finding> {
        let share_of = |evidence: &Evidence| {
            // A line that a conflict evicts early is underused too, but the conflict is the cause.
            let conflicts = total(evidence, conflicts_at);
            let all = total(evidence, |evidence, level| evidence.conflicts[level].plus(evidence.scattered[level]))
                .plus(evidence.streamed);
            let waste = self.waste(evidence).filter(|_| 2 * conflicts.stall < all.stall).unwrap_or(0.0);
            // A lookup at a random place in an array can't use a whole line. Small heap blocks, such as a tree's nodes,
            // could often be packed more tightly.
            let curable = match (evidence.stride(), evidence.block_start) {
                (Some(_), _) => waste,
                (None, 0) => waste / 2.0,
                (None, _) => 0.0,
            };
            Share { misses: all.misses, stall: ((all.stall - conflicts.stall) as f64 * curable) as u64 }
        };
        self.suspects(share_of).into_iter().map(|suspect| {
            let line = self.line_bytes();
            let used = (self.evidence[suspect.site].share_used().unwrap_or(1.0) * line as f64).round() as u64;
            self.finding(&suspect, Cause::UnusedBytes { used, line })
        })
    }

    fn tlb(&self) -> impl Iterator<Item = Finding> {
        let page = self.machine.tlbs.last().map_or(0, |tlb| tlb.page_bytes());
        // A stream misses once for each page, which nothing can avoid. It takes four times as many to make a finding.
        let is_worse_than_a_stream = move |it: &Evidence| it.tlb.misses * page > 4 * it.fills * self.line_bytes();
        let suspects =
            self.suspects(|evidence| if is_worse_than_a_stream(evidence) { evidence.tlb } else { Share::default() });
        suspects.into_iter().map(move |suspect| self.finding(&suspect, Cause::Tlb { page }))
    }
}

struct Collisions {
    rivals: Vec<DataId>,
    /// The usual distance between colliding lines of one block.
    distance: Option<u64>,
}

fn sampled(evidence: &Evidence, level: usize) -> u64 {
    let samples = &evidence.samples[level];
    samples.first_uses + samples.conflicts + samples.by_size_needed.iter().sum::<u64>()
}

fn conflicts_at(evidence: &Evidence, level: usize) -> Share {
    evidence.conflicts[level]
        .plus(evidence.scattered[level].scaled(evidence.samples[level].conflicts, sampled(evidence, level)))
}

fn capacity_at(evidence: &Evidence, level: usize) -> Share {
    evidence.scattered[level].scaled(evidence.samples[level].by_size_needed.iter().sum(), sampled(evidence, level))
}

fn total(evidence: &Evidence, at: fn(&Evidence, usize) -> Share) -> Share {
    (0..LEVELS).map(|level| at(evidence, level)).fold(Share::default(), Share::plus)
}

fn costliest_level(evidence: &Evidence, at: fn(&Evidence, usize) -> Share) -> usize {
    (0..LEVELS).rev().max_by_key(|&level| at(evidence, level).stall).unwrap_or(0)
}
