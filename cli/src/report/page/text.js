// Numbers as text, and elements. Whatever comes from the trace enters the page as a text node.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(colour) {
  return element("span", { className: "swatch", style: `background: var(--${colour})` });
}

const keyItem = (colour, text) => element("li", {}, swatch(colour), element("bdi", {}, text));

const grouped = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const exactly = (bytes) => `${grouped(BigInt(bytes))} B`;
const share = (part, whole) => (whole > 0n ? (100 * Number(part)) / Number(whole) : 0);

function roughly(bytes) {
  let value = Number(bytes);
  for (const unit of ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]) {
    if (value < 1024) return unit === "B" ? `${value} B` : `${value.toFixed(2)} ${unit}`;
    value /= 1024;
  }
  return `${value.toFixed(2)} EiB`;
}

/** A rounded size that gives the exact one when it is pointed at. */
const sizeText = (bytes) => element("span", { title: exactly(bytes) }, roughly(bytes));
const bothWays = (bytes) =>
  bytes < 1024 ? exactly(bytes) : `${roughly(bytes)} (${exactly(bytes)})`;
const addressText = (address) => `0x${BigInt(address).toString(16)}`;
const nameOf = (buffer) => buffer.label ?? `block ${buffer.id}`;

function timeText(time) {
  const seconds = data.seconds[time];
  const when = `${data.clock} ${data.times[time]}`;
  if (seconds === undefined) return when;
  return `${when} (${seconds < 1 ? `${(seconds * 1e3).toFixed(3)} ms` : `${seconds.toFixed(3)} s`})`;
}

function lifetimeText(buffer) {
  return `${data.times[buffer.lower]} to ${buffer.isFreed ? data.times[buffer.upper] : "the end"}`;
}
