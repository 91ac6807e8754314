// Sorts a table by the column whose heading is chosen: figures downwards at first, and names upwards.

document.addEventListener("DOMContentLoaded", () => {
  const units = { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };
  const figure = (text) => {
    const [, digits, unit] = text.match(/^([\d,.]+)(?:%| (\w+))?$/) ?? [];
    return digits === undefined ? NaN : Number(digits.replaceAll(",", "")) * (units[unit] ?? 1);
  };
  const names = new Intl.Collator("en", { numeric: true });

  for (const heading of document.querySelectorAll(".table:not(.source) th")) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const body = heading.closest("table").tBodies[0];
      const text = (row) => row.cells[heading.cellIndex]?.textContent ?? "";
      const rows = [...body.rows];
      const hasFigures = rows.every((row) => ["", "-"].includes(text(row)) || !Number.isNaN(figure(text(row))));
      const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : hasFigures;
      const compare = hasFigures
        ? (left, right) => (figure(text(left)) || 0) - (figure(text(right)) || 0)
        : (left, right) => names.compare(text(left), text(right));
      body.append(...rows.sort((left, right) => (isDescending ? compare(right, left) : compare(left, right))));
      for (const other of heading.parentElement.cells) other.ariaSort = null;
      heading.ariaSort = isDescending ? "descending" : "ascending";
    });
  }
});
