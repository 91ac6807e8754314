// A recorded run, as recording.rs wrote it. Every hit, miss and victim is the engine's: nothing is decided here.

const STORE = 1, MISS = 2, EVICTION = 4, WRITE_BACK = 8;

function sums(differences) {
  let sum = 0;
  return Int32Array.from(differences).map((step) => (sum += step));
}

/** The index of the first entry of a rising array that is at least `value`. */
function firstAtLeast(array, value) {
  let low = 0, high = array.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (array[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A position counts the accesses made so far. One more than all of them is the closing flush. */
class Tape {
  static async unpack(base64) {
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Tape(await new Response(json).json());
  }

  constructor({ accesses, victims, tileEnds, tileBounds, operands, ...rest }) {
    Object.assign(this, rest);
    this.length = accesses.length;
    this.flags = new Uint8Array(this.length);
    this.addresses = new Int32Array(this.length);
    const last = operands.map(() => 0);
    accesses.forEach((bits, index) => {
      this.flags[index] = bits & 15;
      this.addresses[index] = last[(bits >> 4) & 3] += bits >> 6;
    });
    this.victims = sums(victims);
    this.tileEnds = sums(tileEnds);
    this.tileBounds = tileBounds.map(sums);
    this.operands = operands.map((operand) => ({ ...operand, addresses: sums(operand.addresses) }));
  }

  lineOf(address) {
    return Math.floor(address / this.lineWords);
  }

  operandAt(address) {
    return this.operands.findLast((operand) => operand.addresses[0] <= address);
  }

  /** The counters, and a map from each resident line, oldest first, to whether it is dirty. */
  cacheAt(position) {
    const flushed = position > this.length;
    const checkpoint = flushed ? this.flushed : this.checkpoints[Math.floor(position / this.interval)];
    const counters = { ...checkpoint.counters };
    const residents = new Map(checkpoint.residents.map((bits) => [bits >> 1, Boolean(bits & 1)]));
    for (let index = counters.accesses; index < Math.min(position, this.length); index++) {
      const flags = this.flags[index], line = this.lineOf(this.addresses[index]);
      if (flags & EVICTION) residents.delete(this.victims[counters.evictions++]);
      const dirty = residents.get(line) || Boolean(flags & STORE);
      residents.delete(line);
      residents.set(line, dirty);
      counters.accesses++;
      counters[flags & MISS ? "reads" : "hits"]++;
      if (flags & WRITE_BACK) counters.eviction_writes++;
    }
    counters.transfers = counters.reads + counters.eviction_writes + counters.flush_writes;
    counters.peak_lines = Math.max(counters.peak_lines, residents.size);
    // Each miss reads one line.
    const { accesses, hits, ...traffic } = counters;
    return { counters: { accesses, hits, misses: counters.reads, ...traffic }, residents };
  }

  /** All that a pane shows. Before the first access and after the last there is no `access` or `tile`. */
  stateAt(position) {
    const state = { ...this.cacheAt(position), values: this.valuesAt(position), flushed: position > this.length };
    if (position === 0 || state.flushed) return state;
    const flags = this.flags[position - 1], address = this.addresses[position - 1];
    state.access = {
      address,
      line: this.lineOf(address),
      store: Boolean(flags & STORE),
      miss: Boolean(flags & MISS),
      victim: flags & EVICTION ? this.victims[state.counters.evictions - 1] : undefined,
      writeBack: Boolean(flags & WRITE_BACK),
    };
    const index = firstAtLeast(this.tileEnds, position);
    const bounds = this.tileBounds.map((column) => column[index]);
    state.tile = { number: index + 1, rows: bounds.slice(0, 2), inner: bounds.slice(2, 4), cols: bounds.slice(4) };
    return state;
  }

  /** What a load from each address would yield. Only a small problem has values. */
  valuesAt(position) {
    const values = new Map();
    if (!this.stored) return values;
    for (const { addresses, initialValues } of this.operands) {
      addresses.forEach((address, entry) => values.set(address, initialValues[entry]));
    }
    let stores = 0;
    this.flags.subarray(0, position).forEach((flags, index) => {
      if (flags & STORE) values.set(this.addresses[index], this.stored[stores++]);
    });
    return values;
  }

  tileEndAfter(position) {
    return this.tileEnds[firstAtLeast(this.tileEnds, position + 1)] ?? Infinity;
  }

  tileEndBefore(position) {
    return this.tileEnds[firstAtLeast(this.tileEnds, position) - 1] ?? 0;
  }

  missBefore(position) {
    return this.flags.subarray(0, Math.max(0, position - 1)).findLastIndex((flags) => flags & MISS) + 1;
  }

  missAfter(position) {
    const offset = this.flags.subarray(position).findIndex((flags) => flags & MISS);
    return offset < 0 ? Infinity : position + offset + 1;
  }
}
