//! How each kind of memory reads and writes its kind of buffer.

use super::{AccessKind, Addressed, Direct, Volatile, Watcher};
use crate::buffer::{Handle, Placed, Readable, Span, Writable};

// These go through pointers because `get_unchecked` adds an assumption to each access, which hinders vectorising.
impl<T: Copy> Readable<Direct, T> for [T] {
    #[inline(always)]
    unsafe fn read(&self, _: &mut Direct, offset: usize) -> T {
        // SAFETY: the caller keeps `offset` inside the slice.
        unsafe { *self.as_ptr().add(offset) }
    }
}

impl<T: Copy> Writable<Direct, T> for [T] {
    #[inline(always)]
    unsafe fn write(&mut self, _: &mut Direct, offset: usize, value: T) {
        // SAFETY: the caller keeps `offset` inside the slice.
        unsafe { *self.as_mut_ptr().add(offset) = value }
    }
}

impl<T: Copy> Readable<Volatile, T> for [T] {
    #[inline(always)]
    unsafe fn read(&self, _: &mut Volatile, offset: usize) -> T {
        // SAFETY: the caller keeps `offset` inside the slice.
        unsafe { self.as_ptr().add(offset).read_volatile() }
    }
}

impl<T: Copy> Writable<Volatile, T> for [T] {
    #[inline(always)]
    unsafe fn write(&mut self, _: &mut Volatile, offset: usize, value: T) {
        // SAFETY: the caller keeps `offset` inside the slice.
        unsafe { self.as_mut_ptr().add(offset).write_volatile(value) }
    }
}

impl<M: Watcher, T: Copy, S: Handle<Buffer = [T]>> Readable<M, T> for Placed<S> {
    #[inline(always)]
    unsafe fn read(&self, memory: &mut M, offset: usize) -> T {
        report::<T, _>(self, memory, AccessKind::Load, offset);
        // SAFETY: the slice has this buffer's length, inside which the caller keeps `offset`.
        unsafe { self.slice.buffer().read(&mut Direct, offset) }
    }
}

impl<M: Watcher, T: Copy> Writable<M, T> for Placed<&mut [T]> {
    #[inline(always)]
    unsafe fn write(&mut self, memory: &mut M, offset: usize, value: T) {
        report::<T, _>(self, memory, AccessKind::Store, offset);
        // SAFETY: the slice has this buffer's length, inside which the caller keeps `offset`.
        unsafe { self.slice.write(&mut Direct, offset, value) }
    }
}

impl<M: Addressed<T>, T> Readable<M, T> for Span<T> {
    #[inline(always)]
    unsafe fn read(&self, memory: &mut M, offset: usize) -> T {
        memory.load_at(self.start.wrapping_add(offset))
    }

    #[inline(always)]
    fn outside(memory: &mut M) -> T {
        memory.outside()
    }
}

impl<M: Addressed<T>, T> Writable<M, T> for Span<T> {
    #[inline(always)]
    unsafe fn write(&mut self, memory: &mut M, offset: usize, value: T) {
        memory.store_at(self.start.wrapping_add(offset), value);
    }
}

#[inline(always)]
fn report<T, S: Handle<Buffer = [T]>>(buffer: &Placed<S>, memory: &mut impl Watcher, kind: AccessKind, offset: usize) {
    let bytes = const {
        assert!(size_of::<T>() <= u32::MAX as usize);
        size_of::<T>()
    };
    memory.watch(kind, buffer.address().wrapping_add((offset * bytes) as u64), bytes as u32);
}
