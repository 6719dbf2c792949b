// The grid of stacks by GPU. It is one stop for Tab, and the arrow keys move within it.

const FIRST_ROWS = 100;
const grid = document.getElementById("grid");
const moreButton = document.getElementById("more");

function renderCell(stack, arch, content, filters) {
  if (!content.length) return createElement("td", {}, createMuted("-"));
  const href = formatLink({ ...filters, stack: stack.name, arch });
  return createElement(
    "td",
    {},
    createElement("a", { href, tabindex: -1, "data-cell": `${stack.name}/${arch}` }, content),
  );
}

function createGpuMarks(stack, arch, results, driver) {
  const applies = results.some((result) => result.state !== "n/a");
  const conflict = applies && findDriverConflict(driver, stack, arch);
  if (conflict) return [createElement("span", { class: "mark warning" }, conflict)];
  const differs = listDistinct(results.map((result) => result.workload)).length < results.length;
  const changedCells = listChangedCells(stack.name, arch.name).filter(({ workload }) =>
    results.some((result) => result.workload === workload),
  );
  const hasEarlierRun = results.some((result) => result.earlier_workload || result.earlier_runs.length);
  const remarks = [
    differs && "GPUs differ",
    hasEarlierRun && "earlier workload",
    ...listDistinct(changedCells.map(({ kind }) => kind)),
  ].filter(Boolean);
  return [...createMarks(results.map(getKind)), ...remarks.map((remark) => createElement("small", {}, ` ${remark}`))];
}

function renderRow({ stack, results, cells }, selection, filters) {
  return createElement(
    "tr",
    {},
    createElement(
      "th",
      { scope: "row" },
      stack.name,
      createElement("small", { class: "muted" }, summarizeStack(stack)),
    ),
    renderCell(stack, CPU, createMarks(listCpuResults(results).map((result) => getCpuKind(result.cpu))), filters),
    selection.archs.map((arch) =>
      renderCell(stack, arch.name, createGpuMarks(stack, arch, cells.get(arch.name) ?? [], selection.driver), filters),
    ),
  );
}

function showGrid(selection, showAll = false) {
  // Stacks that are n/a throughout are hidden at first, since they can outnumber the others.
  const applies = groupBy(selection.rows, (row) => row.results.some((result) => result.state !== "n/a"));
  const [applicable, inapplicable] = [applies.get(true) ?? [], applies.get(false) ?? []];
  const rows = showAll ? [...applicable, ...inapplicable] : applicable.slice(0, FIRST_ROWS);
  const filters = readFragment();
  const createHeading = (name, note) =>
    createElement("th", { scope: "col" }, name, createElement("small", { class: "muted" }, note));
  const headings = selection.archs.map((arch) => createHeading(arch.name, arch.family));
  setChildren(
    grid,
    createElement(
      "thead",
      {},
      createElement("tr", {}, createHeading("Stack", "newest first"), createHeading("CPU", "reference"), headings),
    ),
    createElement(
      "tbody",
      {},
      rows.map((row) => renderRow(row, selection, filters)),
    ),
  );
  grid.querySelector("a")?.setAttribute("tabindex", 0);
  const hidden = inapplicable.length && !showAll ? `; ${inapplicable.length} more n/a throughout` : "";
  const count = `${rows.length} of ${formatCount(data.stacks.length, "stack")} shown${hidden}.`;
  document.getElementById("count").textContent = count;
  moreButton.hidden = rows.length === selection.rows.length;
  moreButton.textContent = `Show all ${selection.rows.length}`;
  moreButton.onclick = () => {
    showGrid(selection, true);
    grid.tBodies[0].rows[rows.length].querySelector("a")?.focus();
  };
}

function findNeighbour(cell, key) {
  const row = cell.parentElement;
  const [across, down] = [[...row.cells], [...row.parentElement.rows].map((other) => other.cells[cell.cellIndex])];
  const listCellsAfter = (line) => line.slice(line.indexOf(cell) + 1);
  const candidatesByKey = {
    ArrowRight: () => listCellsAfter(across),
    ArrowLeft: () => listCellsAfter(across.reverse()),
    ArrowDown: () => listCellsAfter(down),
    ArrowUp: () => listCellsAfter(down.reverse()),
    Home: () => across,
    End: () => across.reverse(),
  };
  return candidatesByKey[key]?.()
    .find((other) => other.querySelector("a"))
    ?.querySelector("a");
}

grid.addEventListener("keydown", (event) => {
  const cell = event.target.closest("td");
  const next = cell && !event.altKey && !event.metaKey && findNeighbour(cell, event.key);
  if (next) {
    event.preventDefault();
    next.focus();
  }
});

grid.addEventListener("focusin", (event) => {
  grid.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  event.target.setAttribute("tabindex", 0);
});
