// Keeps the page in sync with its URL fragment, which holds the filters and the open cell.

const form = document.getElementById("filters");
const createOption = (value) => createElement("option", { value }, value);
let renderedFilters = null;

function addFilterOptions() {
  const archs = listDistinct([...data.archs.map((arch) => arch.name), ...Object.keys(data.products)]);
  for (const [index, arch] of archs.entries()) {
    const label = index < data.archs.length ? arch : `${arch} (no results)`;
    form.elements.gpu.append(
      createElement("optgroup", { label }, [arch, ...(data.products[arch] ?? [])].map(createOption)),
    );
  }
  const choices = {
    framework: data.stacks.flatMap((stack) => stack.frameworks),
    cuda: data.stacks.map((stack) => stack.cuda_built).filter(Boolean),
    workload: data.results.map((result) => result.workload),
  };
  for (const [name, values] of Object.entries(choices)) {
    const sorted = listDistinct(values).sort(new Intl.Collator("en", { numeric: true }).compare);
    form.elements[name].append(...sorted.map(createOption));
  }
}

function readFilters(fields) {
  for (const name of FILTERS) {
    const [control, value] = [form.elements[name], fields[name] ?? ""];
    // A link from an older report may name what this one lacks; dropping the filter would answer another question.
    if (control.options && ![...control.options].some((item) => item.value === value))
      control.append(createOption(value));
    if (control.value !== value) control.value = value;
  }
  const driver = form.elements.driver.validity.valid ? fields.driver?.trim() : "";
  return { ...Object.fromEntries(FILTERS.map((name) => [name, fields[name]])), driver };
}

function renderPage() {
  const fields = readFragment();
  const filters = readFilters(fields);
  if (renderedFilters !== JSON.stringify(filters)) {
    renderedFilters = JSON.stringify(filters);
    const selection = selectResults(filters);
    showRecommendations(selection);
    showGrid(selection);
    showChanges(selection);
  }
  const stack = stacks.get(fields.stack);
  const found = stack && (fields.arch === CPU || stack.results.some((result) => result.arch === fields.arch));
  const notices = [
    fields.driver && !filters.driver && "The driver is ignored until it is a version, such as 535 or 535.104.05.",
    fields.stack && !found && `This report has no cell for ${fields.stack} on ${fields.arch}.`,
  ];
  document.getElementById("notice").textContent = notices.filter(Boolean).join(" ");
  if (found) showDetail(stack, fields.arch, filters.driver);
  else detail.close();
}

function replaceFragment(fields) {
  history.replaceState(null, "", formatLink(fields));
  renderPage();
}

form.addEventListener("input", () => replaceFragment(Object.fromEntries(new FormData(form))));
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => replaceFragment({}));
detail.addEventListener("click", (event) => event.target === detail && detail.close());
detail.addEventListener("close", () => {
  const { stack, arch, ...filters } = readFragment();
  if (detail.open || !stack) return;
  replaceFragment(filters);
  // Opened by a link from outside, the dialog has nothing to hand the focus back to.
  if (!document.activeElement.closest("main"))
    grid.querySelector(`[data-cell="${CSS.escape(`${stack}/${arch}`)}"]`)?.focus();
});
addEventListener("hashchange", renderPage);

const gpuRunCount = data.results.filter((result) => result.gpu).length;
document.getElementById("totals").textContent =
  `${formatCount(data.stacks.length, "stack")}, ${formatCount(data.results.length, "result")}: ` +
  `${gpuRunCount.toLocaleString("en")} ran on a GPU.`;
addFilterOptions();
showLegend();
renderPage();
