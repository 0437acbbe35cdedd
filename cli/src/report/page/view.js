// What is being looked at. Charts and tables redraw when it changes.

/** A window onto the range from 0 to `extent`. */
class Axis {
  constructor(extent, narrowest) {
    Object.assign(this, { extent, narrowest: Math.min(narrowest, extent), from: 0, span: extent });
  }

  get to() {
    return this.from + this.span;
  }

  get isWhole() {
    return this.span === this.extent;
  }

  reset() {
    this.zoom(Infinity, 0);
  }

  /** Widens it by `factor`, and keeps still the point that is `fraction` of the way along. */
  zoom(factor, fraction) {
    const still = this.from + fraction * this.span;
    this.span = clamp(this.span * factor, this.narrowest, this.extent);
    this.from = still - fraction * this.span;
    this.pan(0);
  }

  pan(fraction) {
    this.from = clamp(this.from + fraction * this.span, 0, this.extent - this.span);
  }
}

const view = {
  time: new Axis(lastTime, 4),
  // Any closer, and a height would no longer be exact to a pixel.
  height: new Axis(mapHeight, Math.max(16, mapHeight / 2 ** 40)),
  /** The time whose blocks are listed. */
  cursor: data.moments[0]?.time ?? 0,
  /** The set of buffers that stand out, or null. */
  chosen: null,
};

const listeners = { window: [], cursor: [], chosen: [] };

/** Calls `listener` now, and whenever one of `parts` of the view changes. */
function watch(parts, listener) {
  parts.forEach((part) => listeners[part].push(listener));
  listener();
}

function changed(...parts) {
  new Set(parts.flatMap((part) => listeners[part])).forEach((listener) => listener());
}

function zoomBoth(factor) {
  [view.time, view.height].forEach((axis) => axis.zoom(factor, 0.5));
  changed("window");
}

/** Brings the whole trace into view, with `chosen` standing out. */
function spotlight(chosen, time) {
  byId("search").value = "";
  view.chosen = chosen.length > 0 ? new Set(chosen) : null;
  view.time.reset();
  view.height.reset();
  view.cursor = time ?? view.cursor;
  changed("window", "chosen", "cursor");
  byId("timeline").scrollIntoView({ block: "nearest" });
}
