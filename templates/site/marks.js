// Elements, and the marks that stand for states. Data enters the page only as text, through `createElement`.

function createElement(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return setChildren(node, children);
}

function setChildren(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) parent.append(child);
  return parent;
}

const createParagraph = (...children) => createElement("p", {}, children);
const createMuted = (...children) => createElement("span", { class: "muted" }, children);
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const joinNodes = (parts, separator) => parts.flatMap((part, index) => (index ? [separator, part] : [part]));
const formatDevices = (devices) =>
  listDistinct(devices.map(({ name, driver }) => `${name}, driver ${driver}`)).join("; ");

// Worst first. Shape and wording carry the meaning; colour only repeats it.
const MARKS = new Map([
  ["fail", ["ran bad", "✗ fail", "failed on a GPU of that architecture"]],
  ["cpu-fail", ["cpu bad", "✗ CPU fail", "failed on the CPU, for a reason other than a missing GPU"]],
  ["unresolvable", ["bad", "✗ unresolvable", "its packages cannot be installed together"]],
  ["expected", ["bad", "✗ expected fail", "failed, and the spec expects it to"]],
  ["error", ["warning", "! error"]],
  ["~fails", ["predicted bad", "~fails"]],
  ["~at-risk", ["predicted warning", "~at-risk"]],
  ["unknown", ["", "? unknown"]],
  ["~slow-start", ["predicted warning", "~slow-start"]],
  ["~works", ["predicted", "~works"]],
  ["needs GPU", ["cpu", "needs GPU"]],
  ["ok", ["cpu", "CPU ok"]],
  ["pass", ["ran good", "✓ pass"]],
  ["n/a", ["none", "n/a"]],
]);

function createMark(kind, count) {
  const [style, text] = MARKS.get(kind);
  return createElement("span", { class: `mark ${style}` }, count ? `${text} ${count}` : text);
}

function getKind({ state, expected, gpu, cpu }) {
  if (state !== "fail") return state;
  return expected ? "expected" : gpu ? "fail" : cpu ? "cpu-fail" : "unresolvable";
}

const getCpuKind = (run) => (run.status === "pass" ? "ok" : run.needs_gpu ? "needs GPU" : "cpu-fail");

function createMarks(kinds) {
  const groups = groupBy(kinds, (kind) => kind);
  if (groups.size > 1) groups.delete("n/a");
  const numbered = kinds.filter((kind) => kind !== "n/a").length > 1;
  const present = [...MARKS.keys()].filter((kind) => groups.has(kind));
  return joinNodes(
    present.map((kind) => createMark(kind, numbered && groups.get(kind).length)),
    " ",
  );
}

function summarizeStack(stack) {
  const python = stack.python && `Python ${stack.python.split(".").slice(0, 2).join(".")}`;
  const frameworks = stack.frameworks.slice(0, 2).map((name) => `${name} ${stack.packages[name]}`);
  return [...frameworks, stack.cuda_built && `CUDA ${stack.cuda_built}`, python].filter(Boolean).join(", ");
}

function showLegend() {
  const entries = [...MARKS].map(([kind, [, , meaning]]) => [
    createElement("dt", {}, createMark(kind)),
    createElement("dd", {}, meaning ?? data.legend[kind]),
  ]);
  setChildren(document.getElementById("legend"), entries);
}
