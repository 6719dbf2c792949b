// What broke, what was fixed and which packages changed, compared with the previous run or the baseline.

const changes = new Map(data.changes.map((change) => [change.stack, change]));

function listChangedCells(stack, arch) {
  const cells = ["broke", "fixed"].flatMap((kind) =>
    (changes.get(stack)?.[kind] ?? []).map((cell) => ({ ...cell, kind })),
  );
  return cells.filter((cell) => !arch || cell.arch === arch);
}

function renderChange(change, changedCells) {
  const lines = [...groupBy(changedCells, (cell) => cell.kind)].map(([kind, cells]) => {
    const link = (cell) =>
      createElement("a", { href: formatCellLink(change.stack, cell.arch) }, `${cell.workload} on ${cell.arch}`);
    return createParagraph(createElement("strong", {}, `${kind}: `), joinNodes(cells.map(link), ", "));
  });
  const versionChanges = Object.entries(change.packages).map(
    ([name, { before, after }]) => `${name} ${before ?? "absent"} → ${after ?? "absent"}`,
  );
  return [lines, createElement("p", { class: "muted" }, versionChanges.join(", ") || "No package changed.")];
}

function showChanges(selection) {
  const items = selection.rows.flatMap(({ stack: { name } }) => {
    const change = changes.get(name);
    const changedCells = listChangedCells(name, selection.selectedArch).filter(
      (cell) => !selection.workload || cell.workload === selection.workload,
    );
    if (!change || !(changedCells.length || Object.keys(change.packages).length)) return [];
    return [createElement("li", {}, createElement("h3", {}, name), renderChange(change, changedCells))];
  });
  const section = document.getElementById("changes");
  section.hidden = !items.length;
  setChildren(section.querySelector("ul"), items);
}
