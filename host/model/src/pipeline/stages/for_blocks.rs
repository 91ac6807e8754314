//! What the execution of blocks asks of the stages, between one batch and the next.

use super::Stages;
use crate::attribute::{Attribution, ContextId, Holder, LineOwners, OwnedLine, Work};
use crate::simulate::LineSample;
use crate::stream::{Accessor, BATCH_CAPACITY, Batch, BlockId, Counting, DataId, Part, Symbols, Values};
use crate::study::{EvidenceCollector, Study};

impl Stages {
    /// Adds all the work up to a point that the blocks themselves decide, such as a call.
    #[inline(always)]
    pub fn add_work(&mut self, work: Work) {
        self.add_partial_work(work);
        self.instructions_at_checkpoint = self.instructions_run;
    }

    /// Adds work at any other point, which mustn't move the timeline's clock.
    #[inline(always)]
    pub fn add_partial_work(&mut self, work: Work) {
        self.instructions_run += work.instructions();
        if self.counting == Counting::On {
            self.calls.tree.add_work(self.calls.context(), work);
        }
    }

    /// `holder` is that of the address, if it is known.
    #[inline(always)]
    pub fn attribution(
        &mut self,
        accessor: Accessor,
        address: u64,
        holder: Option<Holder>,
        symbols: &mut dyn Symbols,
    ) -> Attribution {
        let (Some(sites), tree) = (&mut self.sites, &self.calls.tree) else { return Attribution::default() };
        let holder = holder.unwrap_or_else(|| sites.map.holder(address, symbols));
        sites.attribution(accessor, tree.users_call(self.calls.context()), holder, |location| tree.is_library(location))
    }

    /// Says what the access at this position of the batch counts for.
    #[inline(always)]
    pub fn attribute(&mut self, position: usize, attribution: Attribution) {
        self.contexts[position % BATCH_CAPACITY] = self.calls.context();
        self.sites.iter_mut().for_each(|sites| sites.attribute(position, attribution));
    }

    /// Counts an access for its site and its context, where the runs of its block don't do that.
    #[inline(always)]
    pub fn count_access(&mut self, attribution: Attribution) {
        self.sites.iter_mut().for_each(|sites| sites.count_accesses(attribution.site, self.counting, 1));
        self.add_partial_work(Work::new(0, 1));
    }

    /// Counts such an access for the first level and the TLB too, which a batch would have done.
    #[inline(always)]
    pub fn count_in_machine(&mut self, address: u64, part: Part) {
        let is_new_page = self.machine.tlbs.first().is_some_and(|tlb| address & (tlb.page_bytes() - 1) == 0);
        if self.counting == Counting::On {
            self.extra_lookups.first_level += 1;
            self.extra_lookups.tlb += u64::from(part == Part::First || is_new_page);
        }
    }

    #[inline(always)]
    pub fn line_at(&mut self, address: u64, symbols: &mut dyn Symbols) -> OwnedLine {
        match &mut self.sites {
            Some(sites) => sites.map.line_at(address, symbols),
            None => OwnedLine { owners: LineOwners::all(DataId::SEVERAL), holder: None },
        }
    }

    /// The data at an address. `of_granule` is the owner of its granule, if that is known.
    #[inline(always)]
    pub fn data_at(&mut self, address: u64, of_granule: Option<DataId>, symbols: &mut dyn Symbols) -> DataId {
        let look_up = || self.sites.as_mut().map_or(DataId::new(0), |sites| sites.data_at(address, symbols));
        of_granule.filter(|&data| data != DataId::SEVERAL).unwrap_or_else(look_up)
    }

    #[inline(always)]
    pub fn limit_contexts(&mut self, batch: &mut Batch, symbols: &mut dyn Symbols) {
        if self.calls.tree.is_large() {
            self.flush(batch, Part::First, symbols);
            self.calls.start_tree_afresh(symbols.locations());
            self.contexts.fill(ContextId::default());
        }
    }

    /// Adds a block that is about to run to an excerpt, if one is due.
    pub fn offer_to_excerpts(
        &mut self,
        block: BlockId,
        values: impl Values,
        core: usize,
        space: u64,
        symbols: &mut dyn Symbols,
    ) {
        // This is only a rough measure of time.
        let time = self.instructions_run + self.sums.stall;
        if let (true, Some(sites)) = (self.excerpts.wants(core, time, self.counting), &mut self.sites) {
            self.excerpts.add(block, values, time, |address| sites.map.holder(address + space, symbols));
        }
    }

    /// Whether the sites were asked for themselves, so that no access may be left out of them.
    pub fn counts_every_site(&self) -> bool {
        self.selection.has(Study::Sites)
    }

    /// The lines to which the study of causes must see every access.
    pub fn sample(&self) -> Option<LineSample> {
        self.evidence.as_ref().map(EvidenceCollector::sample)
    }

    /// A number that grows with each access that joins a batch.
    pub fn batched_accesses(&self, batch: &Batch) -> u64 {
        self.accesses_made + batch.accesses_started() as u64
    }

    /// Keeps the timeline's intervals short, where a batch takes long to fill.
    pub fn flush_if_timeline_is_due(&mut self, batch: &mut Batch, symbols: &mut dyn Symbols) {
        if self.sites.is_some() && self.timeline.is_interval_over(self.time()) {
            self.settle_counts(batch, symbols);
            self.timeline.add(self.time(), self.misses_so_far());
        }
    }

    /// Makes the write-backs of the next maintenance count for an access, which need not have joined a batch.
    pub fn blame_maintenance_on(
        &mut self,
        accessor: Accessor,
        address: u64,
        batch: &mut Batch,
        symbols: &mut dyn Symbols,
    ) {
        self.flush(batch, Part::First, symbols);
        let attribution = self.attribution(accessor, address, None, symbols);
        self.sites.iter_mut().for_each(|sites| sites.attributions[0] = attribution);
    }

    /// Whether the study of causes now wants to be told of the lines that have been hit.
    pub fn needs_hits(&self) -> bool {
        self.evidence.as_ref().is_some_and(EvidenceCollector::is_window_open)
    }

    pub fn studies_causes(&self) -> bool {
        self.evidence.is_some()
    }

    /// Adds an access that has gone through the first level to the batch.
    #[inline(always)]
    pub fn add_served(&mut self, batch: &mut Batch, accessor: Accessor, address: u64, attribution: Attribution) {
        self.attribute(batch.length(), attribution);
        self.add_attributed(batch, accessor, address);
    }

    /// Does the same for one that has been [attributed](Self::attribute).
    #[inline(always)]
    pub fn add_attributed(&mut self, batch: &mut Batch, accessor: Accessor, address: u64) {
        self.has_new_counts = true;
        batch.push_part(accessor, address);
    }
}
