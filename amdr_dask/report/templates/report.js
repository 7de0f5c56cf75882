const collator = new Intl.Collator("en", { numeric: true });

// Compare two cells of a numeric column. Missing values sort last in both directions.
function compareNumericCells(leftCell, rightCell, direction) {
  const [left, right] = [leftCell, rightCell].map((cell) => Number(cell.dataset.sortKey));
  return isNaN(left) - isNaN(right) || direction * (left - right) || 0;
}

function compareTextCells(leftCell, rightCell, direction) {
  return direction * collator.compare(leftCell.textContent, rightCell.textContent);
}

for (const container of document.querySelectorAll(".sortable-table")) {
  const body = container.querySelector("tbody");
  const rows = [...body.rows];
  const headings = [...container.querySelectorAll("th")];

  headings.forEach((heading, columnIndex) => heading.addEventListener("click", () => {
    const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((otherHeading) => otherHeading.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const compareCells = heading.classList.contains("text") ? compareTextCells : compareNumericCells;
    const compareRows = (leftRow, rightRow) =>
      compareCells(leftRow.cells[columnIndex], rightRow.cells[columnIndex], direction);
    body.append(...[...rows].sort(compareRows));
  }));

  container.querySelector("input")?.addEventListener("input", ({ target }) => {
    const query = target.value.trim().toLowerCase();
    for (const row of rows) {
      row.hidden = ![...row.cells].some((cell) => cell.textContent.toLowerCase().includes(query));
    }
  });
}
