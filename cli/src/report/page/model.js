// The trace. Sizes and addresses are BigInts, a time is a rank in `data.times`, and a height is a
// distance up the map in bytes.

const data = JSON.parse(document.getElementById("data").textContent);

const buffers = data.buffers.map(([id, label, size, lower, upper, isFreed, role]) => ({
  id,
  label: data.labels[label],
  size: BigInt(size),
  lower,
  upper,
  isFreed,
  role,
}));
const blocks = buffers.slice(0, data.blockCount);

const rectangle = ([start, end, bottom, top]) => ({ start, end, bottom, top });
const regions = data.regions.map(rectangle);
const stays = data.stays.map(([index, address, [start, end, bottom, top]]) => ({
  buffer: buffers[index],
  address,
  start,
  end,
  bottom,
  top,
  shade: index % 3,
}));
// A plan's buffers lie inside its arena, so they are drawn last.
stays.sort((a, b) => (a.buffer.role === "planned") - (b.buffer.role === "planned"));

const curve = (steps) => steps.map(([time, exact]) => ({ time, exact, bytes: Number(exact) }));
const live = curve(data.live);
const reserved = curve(data.reserved);

const HUES = 7;
const lastTime = Math.max(1, data.times.length - 1);
const mapHeight = Math.max(1, data.bands.at(-1)?.top ?? 0);

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sum = (items, part) => items.reduce((total, item) => total + part(item), 0n);
const largestFirst = (a, b) => Number(b.size - a.size);
const aliveAt = (time) => blocks.filter((b) => b.lower <= time && time < b.upper && b.size > 0n);

/** The index of the last of `steps` that is not after `time`, or -1. */
function stepAt(steps, time) {
  let [low, high] = [0, steps.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (steps[middle].time <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** `chosen` by label, the most bytes first. */
function byLabel(chosen) {
  const groups = new Map();
  for (const buffer of chosen) {
    const { label, size } = buffer;
    if (!groups.has(label)) groups.set(label, { label, size: 0n, members: [] });
    groups.get(label).size += size;
    groups.get(label).members.push(buffer);
  }
  return [...groups.values()].sort(largestFirst);
}

/** The labels that get a hue: those that hold most at the verdict's moment, and then overall. */
const huedLabels = [
  ...new Set(
    [...byLabel(aliveAt(data.moments[0]?.time)), ...byLabel(buffers)].map((group) => group.label),
  ),
]
  .filter((label) => label !== undefined)
  .slice(0, HUES);

buffers.forEach((buffer, index) => {
  // With no labels at all, hues only tell neighbours apart.
  const hue = huedLabels.length > 0 ? huedLabels.indexOf(buffer.label) : index % HUES;
  buffer.colour = hue < 0 || buffer.role === "internal" ? "other" : `hue-${hue}`;
});
