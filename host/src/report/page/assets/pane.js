// One kernel's side of the player.

const count = new Intl.NumberFormat("en").format;

class Pane {
  constructor(root) {
    this.root = root;
    this.choice = root.querySelector("select");
  }

  part(name) {
    return this.root.querySelector(`.${name}`);
  }

  load(tape) {
    this.tape = tape;
    this.hue = this.choice.selectedOptions[0].dataset.hue;
    this.part("heading").className = `heading ${this.hue}`;
    this.matrices = tape.operands.map((operand) => new MatrixView(tape, operand));
    this.part("matrices").replaceChildren(...this.matrices.map((matrix) => matrix.element));
    this.frames = Array.from({ length: tape.frames }, () => {
      const frame = element("li");
      frame.append(element("small"), element("span"));
      return frame;
    });
    this.part("frames").replaceChildren(...this.frames);
    this.counters = Object.keys(tape.cacheAt(0).counters).map((name) => [name, element("dd")]);
    const entries = this.counters.map(([name, figure]) => {
      const entry = element("div", "", name);
      entry.append(element("dt", name.replace("_", " ")), figure);
      return entry;
    });
    this.part("counters").replaceChildren(...entries);
  }

  prepare(colours) {
    const cell = Math.min(...this.matrices.map((matrix) => matrix.largestCell()));
    this.matrices.forEach((matrix) => matrix.prepare(cell, colours));
  }

  show(position) {
    const state = this.tape.stateAt(position);
    this.matrices.forEach((matrix) => matrix.draw(state));
    this.showFrames(state);
    for (const [name, figure] of this.counters) figure.textContent = count(state.counters[name]);
    this.part("where").textContent = state.tile ? this.tileText(state.tile) : "";
    this.part("event").replaceChildren(...this.eventText(state));
  }

  showFrames({ residents, access }) {
    const lines = [...residents];
    this.frames.forEach((frame, index) => {
      const [line, dirty] = lines[index] ?? [];
      const isFree = line === undefined, [operand, number] = frame.children;
      frame.className = isFree ? "absent" : `${dirty ? "dirty" : "clean"} ${line === access?.line ? "newest" : ""}`;
      operand.textContent = isFree ? "" : this.ownerOf(line);
      number.textContent = isFree ? "" : `${line}${dirty ? "*" : ""}`;
    });
  }

  ownerOf(line) {
    return this.tape.operandAt(line * this.tape.lineWords).name;
  }

  tileText(tile) {
    const used = this.tape.operands.flatMap((operand) => operand.tileParts.flat());
    const extents = [["i", "rows"], ["k", "inner"], ["j", "cols"]].filter(([, extent]) => used.includes(extent));
    const bounds = extents.map(([index, extent]) => ` · ${index} ${tile[extent].join("..")}`);
    return `tile ${count(tile.number)} of ${count(this.tape.tileEnds.length)}${bounds.join("")}`;
  }

  eventText({ access, flushed, counters }) {
    if (flushed) return [`Done. Dirty lines written by the closing flush: ${counters.flush_writes}.`];
    if (!access) return ["The cache is cold."];
    const { name, rows, cols, addresses } = this.tape.operandAt(access.address);
    const entry = addresses.indexOf(access.address);
    const index = rows === 1 ? entry : `${Math.floor(entry / cols)},${entry % cols}`;
    const outcome = access.miss ? "miss" : "hit";
    const eviction = access.victim === undefined
      ? ""
      : `, evicts line ${access.victim} of ${this.ownerOf(access.victim)}, the least recently used`;
    return [
      `${access.store ? "store" : "load"} ${name}[${index}], line ${access.line}: `,
      element("b", outcome, outcome),
      `${eviction}${access.writeBack ? ", and writes it back" : ""}`,
    ];
  }
}
