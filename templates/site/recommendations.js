// The newest good stack for each GPU. This is the rule of results/ranking.py, applied to the filtered results.

function findBestStack(selection, arch, states) {
  let best = null;
  // Rows come newest first, so a later row wins only if it ranks strictly higher.
  for (const { stack, cells } of selection.rows) {
    if (findDriverConflict(selection.driver, stack, arch)) continue;
    const results = cells.get(arch.name) ?? [];
    const byWorkload = groupBy(results, (result) => result.workload);
    const covered = [...byWorkload.values()].filter((group) => group.every(({ state }) => states.includes(state)));
    const predicted = covered.filter((group) => group.some(({ state }) => state !== "pass")).length;
    const gain = covered.length - (best?.covered.length ?? 0);
    if (gain > 0 || (best && gain === 0 && predicted < best.predicted)) best = { stack, results, covered, predicted };
  }
  return best;
}

function renderRecommendation({ stack, results, covered, predicted }, arch, driver) {
  const good = covered.flat();
  const devices = good.flatMap((result) => result.devices ?? []);
  const shortfalls = results.filter((result) => !good.includes(result) && !["pass", "n/a"].includes(result.state));
  const ranOnDriver = (result) => result.devices?.some((device) => isDriverAtLeast(driver, device.driver));
  const isDriverUntested = driver && !predicted && !good.every(ranOnDriver);
  const passCount = good.filter((result) => result.state === "pass").length;
  const predictedBasis = passCount ? `only ${passCount} of ${good.length} ran` : "predicted, not run";
  const basis = predicted ? predictedBasis : "ran on this architecture";
  return createElement(
    "div",
    { class: predicted ? "recommendation predicted" : "recommendation passed" },
    createParagraph(createMark(predicted ? "~works" : "pass"), " ", createMuted(basis)),
    createParagraph(createElement("a", { href: formatCellLink(stack.name, arch.name) }, stack.name)),
    createParagraph(`for ${listDistinct(good.map((result) => result.workload)).join(", ")}`),
    shortfalls.length &&
      createParagraph("not for ", shortfalls.map(({ workload, state }) => `${workload} (${state})`).join(", ")),
    !predicted && createParagraph(createMuted(formatDevices(devices))),
    stack.oldest_driver && createParagraph(createMuted(`needs driver ${getOldestDriver(stack, arch)} or newer`)),
    good.some((result) => result.earlier_workload) &&
      createParagraph(createElement("strong", {}, "Ran an earlier workload.")),
    isDriverUntested && createParagraph(createElement("strong", {}, `Not run on a driver as old as ${driver}.`)),
  );
}

function showRecommendations(selection) {
  const cards = selection.archs.map((arch) => {
    const passed = findBestStack(selection, arch, ["pass"]);
    const predicted = findBestStack(selection, arch, ["pass", "~works"]);
    const noPass = selection.driver ? `No pass that driver ${selection.driver} can run.` : "No pass on a GPU.";
    return createElement(
      "article",
      { "data-arch": arch.name },
      createElement("h3", {}, arch.name, " ", createMuted(arch.family)),
      passed ? renderRecommendation(passed, arch, selection.driver) : createElement("p", { class: "muted" }, noPass),
      predicted?.predicted && renderRecommendation(predicted, arch, selection.driver),
    );
  });
  const absent = selection.gpu
    ? `This table has no results for ${listDistinct([selection.gpu, selection.selectedArch]).join(", ")}.`
    : "";
  setChildren(
    document.getElementById("recommendations"),
    cards.length ? cards : createParagraph(absent || "This table has no GPU."),
  );
}
