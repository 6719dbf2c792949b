// The results, and the selection that the filters in the URL fragment make.

const data = JSON.parse(document.getElementById("data").textContent);
const CPU = "cpu";
const FILTERS = ["gpu", "driver", "framework", "cuda", "workload"];
const stacks = new Map(data.stacks.map((stack) => [stack.name, stack]));

for (const stack of data.stacks) stack.results = [];
for (const result of data.results) {
  for (const field of ["causes", "prediction", "gpu", "cpu"]) result[field] = data.pool[result[field]];
  result.earlier_runs = (result.earlier_runs ?? []).map((index) => data.pool[index]);
  stacks.get(result.stack).results.push(result);
}

const listDistinct = (values) => [...new Set(values)];
const readFragment = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const formatLink = (fields) => `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
const formatCellLink = (stack, arch) => formatLink({ ...readFragment(), stack, arch });

function groupBy(values, getKey) {
  const groups = new Map();
  for (const value of values) {
    const key = getKey(value);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(value);
  }
  return groups;
}

// A branch alone, such as 535, stands for its newest driver.
function isDriverAtLeast(driver, needed) {
  const [actual, minimum] = [driver, needed].map((version) => version.split(".").filter(Boolean).map(Number));
  const firstDifference = actual.findIndex((part, index) => index < minimum.length && part !== minimum[index]);
  return firstDifference < 0 || actual[firstDifference] > minimum[firstDifference];
}

function getOldestDriver(stack, arch) {
  const [stackDriver, archDriver] = [stack.oldest_driver, arch?.first_driver];
  return stackDriver && (!archDriver || isDriverAtLeast(stackDriver, archDriver)) ? stackDriver : archDriver;
}

function findDriverConflict(driver, stack, arch) {
  if (!driver) return null;
  const oldest = getOldestDriver(stack, arch);
  if (oldest && !isDriverAtLeast(driver, oldest)) return `needs driver ${oldest}`;
  return arch.last_driver && parseInt(driver) > arch.last_driver ? `no driver after ${arch.last_driver}` : null;
}

function selectResults(filters) {
  const { gpu, framework, cuda, workload } = filters;
  const selectedArch = Object.keys(data.products).find((arch) => data.products[arch].includes(gpu)) ?? gpu;
  const rows = data.stacks
    .filter((stack) => (!framework || stack.frameworks.includes(framework)) && (!cuda || stack.cuda_built === cuda))
    .map((stack) => {
      const results = stack.results.filter((result) => !workload || result.workload === workload);
      return { stack, results, cells: groupBy(results, (result) => result.arch) };
    });
  return { ...filters, selectedArch, archs: data.archs.filter((arch) => !gpu || arch.name === selectedArch), rows };
}

// One result for each workload that has a CPU run, which all its architectures share.
const listCpuResults = (results) => [
  ...new Map(results.filter((result) => result.cpu).map((result) => [result.workload, result])).values(),
];
