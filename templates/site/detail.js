// One cell: its workloads with their diagnosis, timings, log and command, and the stack's packages.

const detail = document.getElementById("detail");
const createPreformatted = (text) => text && createElement("pre", {}, text);
const formatMebibytes = (bytes) => (bytes ? `${Math.round(bytes / 2 ** 20)} MiB` : "-");

function renderTable(titles, rows) {
  const createRow = (tag, cells) =>
    createElement(
      "tr",
      {},
      cells.map((cell) => createElement(tag, {}, cell)),
    );
  return createElement(
    "table",
    {},
    createRow("th", titles),
    rows.map((row) => createRow("td", row)),
  );
}

// Filled when first opened, so that a cell loads no log until it is asked for.
function createDetails(title, content) {
  const details = createElement("details", {}, createElement("summary", {}, title));
  details.addEventListener("toggle", () => details.append(createElement("div", {}, content())), { once: true });
  return details;
}

function renderCause(cause) {
  return [
    createParagraph(createElement("strong", {}, cause.cause), " ", createMuted(`blame: ${cause.blame}`)),
    createPreformatted(cause.evidence),
    createParagraph(`Fix: ${cause.fix}`),
  ];
}

function renderDiagnosis([first, ...others]) {
  return (
    first && [renderCause(first), others.length && createDetails("Less likely causes", () => others.map(renderCause))]
  );
}

function renderTests(tests) {
  const groups = ["failed", "skipped", "xfailed", "passed"]
    .map((outcome) => tests.filter((test) => test.outcome === outcome))
    .filter((group) => group.length);
  const title = groups.map((group) => `${group.length} ${group[0].outcome}`).join(", ");
  const listCells = (test) => [test.name, test.outcome, `${test.seconds} s`, test.message ?? ""];
  return createDetails(`Tests: ${title}`, () =>
    renderTable(["Test", "Outcome", "Time", "Why"], groups.flat().map(listCells)),
  );
}

function renderRun(run, title) {
  const steps = run.steps.map((step) => [
    step.name,
    step.passed ? "ok" : `failed (${step.ending})`,
    `${step.seconds} s`,
    formatMebibytes(step.peak_memory_bytes),
    formatMebibytes(step.peak_gpu_memory_bytes),
  ]);
  const libraries = data.pool[run.libraries];
  return createElement(
    "div",
    { class: "run" },
    createElement(
      "h4",
      {},
      title,
      " ",
      createMuted(`${run.runtime}, ${run.finished.slice(0, 16).replace("T", " ")} UTC`),
    ),
    run.gpu_evidence && createParagraph(`Seen to use the GPU: ${run.gpu_evidence}`),
    steps.length && renderTable(["Step", "Outcome", "Time", "Memory", "GPU memory"], steps),
    run.tests.length && renderTests(run.tests),
    createElement("pre", { class: "command", title: "Command to reproduce the run" }, run.reproduce),
    createDetails("Log", () => [
      createElement("iframe", { src: run.log, sandbox: "", title: "Log" }),
      createParagraph(createElement("a", { href: run.log }, "Open the log on its own")),
    ]),
    libraries.length &&
      createDetails(`CUDA libraries loaded (${libraries.length})`, () => createPreformatted(libraries.join("\n"))),
  );
}

function renderPrediction({ verdict, driver, reasons }, contradicted) {
  const title = `Prediction${driver ? ` for driver ${driver}` : ""}: ${verdict}`;
  const items = reasons.map((reason) => createElement("li", {}, reason.detail, " ", createMuted(reason.evidence)));
  return createElement(
    "div",
    { class: "run" },
    createElement("h4", {}, title, contradicted && " (the run contradicts it)"),
    createElement("ul", {}, items),
  );
}

function renderCpuRun(run) {
  const outcome = run.status === "pass" ? "passed, which says nothing about a GPU" : "failed";
  return renderRun(run, `CPU reference run ${outcome}`);
}

function renderEarlierRun(run) {
  const device = run.device ? formatDevices([run.device]) : "the CPU";
  return renderRun(run, `Earlier workload, not counted: ${run.status} on ${device}`);
}

function renderResult(result) {
  const { workload, reason, expected, causes, gpu, cpu, devices, prediction } = result;
  return createElement(
    "section",
    {},
    createElement("h3", {}, workload, " ", createMark(getKind(result))),
    reason && createElement("p", { class: "reason" }, reason),
    result.earlier_workload && createParagraph("The result is of an earlier version of the workload."),
    expected && createParagraph(`Expected to fail: ${expected}`),
    renderDiagnosis(causes ?? []),
    gpu && renderRun(gpu, `On ${formatDevices(devices ?? []) || "the GPU"}`),
    prediction && renderPrediction(prediction, result.contradicts),
    cpu && renderCpuRun(cpu),
    result.earlier_runs.map(renderEarlierRun),
  );
}

function renderCpuResult({ workload, cpu }) {
  const heading = createElement("h3", {}, workload, " ", createMark(getCpuKind(cpu)));
  const message = cpu.message && createElement("p", { class: "reason" }, cpu.message);
  return createElement("section", {}, heading, message, renderDiagnosis(cpu.causes), renderCpuRun(cpu));
}

// Shows every workload whatever the filters, so that a link opens the same evidence for everyone.
function showDetail(stack, archName, driver) {
  const arch = data.archs.find(({ name }) => name === archName);
  const order = [...MARKS.keys()];
  const results = stack.results
    .filter((result) => result.arch === archName)
    .sort((left, right) => order.indexOf(getKind(left)) - order.indexOf(getKind(right)));
  const conflict = arch && findDriverConflict(driver, stack, arch);
  const close = createElement("button", { type: "button", autofocus: "" }, "Close");
  close.onclick = () => detail.close();
  const packages = Object.entries(stack.packages);
  const facts = [
    summarizeStack(stack),
    stack.cuda_libraries.length && `CUDA libraries ${stack.cuda_libraries.join(" and ")}`,
    stack.oldest_driver && `driver ${getOldestDriver(stack, arch)} or newer`,
  ];
  const change = changes.get(stack.name);
  setChildren(
    detail,
    createElement(
      "header",
      {},
      createElement("h2", { id: "detail-title" }, `${stack.name} on ${arch?.name ?? "the CPU"}`),
      close,
    ),
    createElement(
      "div",
      {},
      createParagraph(
        createMuted(facts.filter(Boolean).join(", "), "."),
        " ",
        createElement("a", { href: formatLink({ stack: stack.name, arch: archName }) }, "Link to this cell"),
      ),
      conflict && createParagraph(createElement("strong", {}, `Not for your driver, ${driver}: ${conflict}.`)),
      packages.length &&
        createDetails(`Packages (${packages.length})`, () => renderTable(["Package", "Version"], packages)),
      change &&
        createElement(
          "section",
          {},
          createElement("h3", {}, "What changed"),
          renderChange(change, listChangedCells(stack.name, archName)),
        ),
      arch ? results.map(renderResult) : listCpuResults(stack.results).map(renderCpuResult),
    ),
  );
  if (!detail.open) detail.showModal();
  close.focus();
}
